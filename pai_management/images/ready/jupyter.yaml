description: JupyterLab and TensorBoard.
extends: python
conda-packages:
  - jupyterlab>=4
  - tensorboard
  - setuptools<81  # TensorBoard imports pkg_resources, which later releases lack.
