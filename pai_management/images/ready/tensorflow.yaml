description: TensorFlow, with JupyterLab and TensorBoard.
extends: jupyter
conda-packages: [tensorflow-cpu]
with-cuda: {tensorflow-cpu: tensorflow-gpu}
