debian-packages: [fuse3, mount]
conda-programs:
  weed: {package: seaweedfs, version: "4.18"}
command: [weed]
