description: Spark and TensorFlowOnSpark, with TensorFlow, JupyterLab and TensorBoard.
extends: tensorflow
conda-packages:
  - pyspark>=4
  - openjdk=21
  - tensorflowonspark
  - tf-keras  # Keras 3 cannot `fit` across machines.
environment:
  JAVA_HOME: /opt/conda/lib/jvm
  SPARK_HOME: /opt/conda/lib/python3.12/site-packages/pyspark
