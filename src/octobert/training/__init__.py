"""The trainer: optimisers, checkpoints and the loop."""

from octobert import _exports

_NAMES = """
    absence: bare_examples
    augmentation: augment_grid mask_pattern mask_tokens
    distributed: ProcessGroup choose_device describe_device
    loader: BatchLoader Group
    optimisers: build_optimisers learning_rates orthogonalise
    runs: Run
    step: Trainer
    trainer: log_spaced
"""
__getattr__ = _exports(__name__, _NAMES)
