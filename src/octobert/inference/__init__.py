"""The parts behind `predict`, `ground`, `encode` and `run_trials`."""
