"""The trainer: optimisers, checkpoints and the loop."""

from octobert import _exports

_NAMES = """
    augmentation: mask_tokens
    distributed: ProcessGroup describe_device
    loader: BatchLoader Group
    optimisers: build_optimisers
    step: Trainer
"""
__getattr__ = _exports(__name__, _NAMES)
