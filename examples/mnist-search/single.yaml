name: mnist-single
entrypoint: python3 train.py
environment:
  image: pai.internal/pytorch  # Any image with NumPy will do.
hyperparameters:
  learning_rate: 0.1
searcher:
  name: single
  metric: accuracy
  smaller_is_better: false
