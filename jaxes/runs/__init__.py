"""The training loop, and what it leaves on disk: configs, checkpoints, logs and pictures."""
