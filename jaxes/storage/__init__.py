"""The run folder on disk: its config, checkpoints and metrics."""
