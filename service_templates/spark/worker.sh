# shellcheck shell=bash
# worker.sh MASTER PORT

# Spark's own tries come up to a minute apart.
until timeout 2 bash -c ": </dev/tcp/$1/$2" 2>/dev/null; do sleep 1; done
exec spark-class org.apache.spark.deploy.worker.Worker "spark://$1:$2"
