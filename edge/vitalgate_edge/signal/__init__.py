"""From timed samples to windows. Training, `predict` and the daemon share it."""
