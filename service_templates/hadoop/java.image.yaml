# On top of Python, which every worker has already, and which streaming jobs often use.
optional: true
extends: python
debian-packages:
  - default-jre-headless
  - util-linux  # With its setsid, YARN can end all of a container's processes.
without: [ca-certificates-java, java-common]  # Only Debian's installation scripts use them.
environment:
  JAVA_HOME: /usr/lib/jvm/default-java
  PATH: /usr/lib/jvm/default-java/bin:/usr/local/bin:/usr/sbin:/usr/bin
command: [java]
