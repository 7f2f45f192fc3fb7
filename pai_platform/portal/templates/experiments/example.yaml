# This runs as it is. For code of your own, choose its folder
# and write something like `entrypoint: python3 train.py`.
name: first-search
hyperparameters:
  rate: {type: log, base: 10, minval: -2, maxval: -0.5}
  momentum: {type: double, minval: 0, maxval: 0.9}
searcher:
  name: random
  metric: loss
  max_trials: 4
  max_length: {epochs: 20}
entrypoint:
  - python3
  - -c
  - |
    import time
    from pai_client import tracking

    with tracking.start() as trial:
        rate, momentum = trial.hyperparameters["rate"], trial.hyperparameters["momentum"]
        x, speed = 1.0, 0.0
        if saved := trial.restore():
            x, speed = map(float, (saved / "model.txt").read_text().split())
        for epoch in range(trial.step + 1, trial.length + 1):
            speed = momentum * speed - rate * 2 * x
            x += speed
            time.sleep(0.25)
            trial.report_training(epoch, {"speed": speed})
            trial.report_validation(epoch, {"loss": x * x})
            with trial.checkpoint(epoch) as folder:
                (folder / "model.txt").write_text(f"{x} {speed}")
            if trial.should_stop():
                break
