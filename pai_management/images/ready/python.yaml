description: Python and pip, with git, curl and rsync.
debian-packages: [curl, git, less, nano, procps, rsync]
conda-packages: [python=3.12, pip]
