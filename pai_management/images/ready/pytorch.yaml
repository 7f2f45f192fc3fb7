description: PyTorch, with JupyterLab and TensorBoard.
extends: jupyter
conda-packages: [pytorch-cpu]
with-cuda: {pytorch-cpu: pytorch-gpu}
