"""The trainer: optimisers, checkpoints and the loop."""
