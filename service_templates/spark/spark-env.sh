# shellcheck shell=bash
# Spark's scripts read this file: for the master, the workers, and every driver. Executors and
# their Python processes inherit the worker's variables.

export HADOOP_CONF_DIR="${HADOOP_CONF_DIR:-$SPARK_CONF_DIR}"
export PYTHONPATH="$SPARK_CONF_DIR${PYTHONPATH:+:$PYTHONPATH}"
export PYSPARK_PYTHON="${PYSPARK_PYTHON:-python3}"

# For Python programs that start or load Java to reach HDFS. JNI expands no `*` itself.
CLASSPATH=$(printf '%s:' "$SPARK_HOME"/jars/*.jar)$HADOOP_CONF_DIR
export CLASSPATH
if [ -n "${JAVA_HOME-}" ]; then
    export LD_LIBRARY_PATH="$JAVA_HOME/lib/server${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
fi

# Nothing can look up a pod's name.
if [ -n "${PAI_CONTAINER_HOST_IP-}" ]; then
    export SPARK_LOCAL_HOSTNAME="$PAI_CONTAINER_HOST_IP"
fi
if [ -n "${HADOOP_USER_NAME-}" ]; then
    SPARK_SUBMIT_OPTS+=" -Duser.name=$HADOOP_USER_NAME" # The master lists applications by this.
    SPARK_SUBMIT_OPTS+=" -Dspark.executorEnv.HADOOP_USER_NAME=$HADOOP_USER_NAME"
    export SPARK_SUBMIT_OPTS
fi
