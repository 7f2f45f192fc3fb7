name: mnist-adaptive
entrypoint: python3 train.py
environment:
  image: pai.internal/pytorch  # Any image with NumPy will do.
hyperparameters:
  learning_rate: {type: log, base: 10, minval: -3, maxval: 0}
  momentum: {type: double, minval: 0, maxval: 0.95}
  weight_decay: {type: log, base: 10, minval: -6, maxval: -2}
  hidden: {type: categorical, vals: [16, 32, 64]}
searcher:
  name: adaptive_asha
  metric: accuracy
  smaller_is_better: false
  max_trials: 32
  time_metric: epochs
  max_time: 16
  mode: aggressive
  divisor: 3
  max_concurrent_trials: 4
checkpoint_storage:
  save_experiment_best: 3
  save_trial_best: 0
  save_trial_latest: 0
