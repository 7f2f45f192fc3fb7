optional: true
extends: java
debian-packages: [socat]
hadoop: true
users: {hadoop: 65528}
environment:
  HADOOP_HOME: /opt/hadoop
  HADOOP_CONF_DIR: /etc/hadoop
  PATH: /opt/hadoop/bin:/usr/lib/jvm/default-java/bin:/usr/local/bin:/usr/sbin:/usr/bin
command: [hadoop]
