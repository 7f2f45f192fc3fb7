description: TensorFlow, with JupyterLab and TensorBoard.
extends: jupyter
conda-packages: [tensorflow-cpu]
with-cuda: {tensorflow-cpu: tensorflow-gpu}
x86-level: 3  # conda-forge's builds need AVX2.
environment:
  # Its library asks for an executable stack, which glibc 2.41 gives only at a program's start.
  GLIBC_TUNABLES: glibc.rtld.execstack=2
