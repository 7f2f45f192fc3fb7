description: TensorFlow, with JupyterLab and TensorBoard.
extends: jupyter
conda-packages: [tensorflow-cpu]
with-cuda: {tensorflow-cpu: tensorflow-gpu}
x86-level: 3  # conda-forge's builds need AVX2.
