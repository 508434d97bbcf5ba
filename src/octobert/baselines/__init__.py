"""The rivals and ablations that are not OctoBERT with other settings."""

from octobert import _exports

_NAMES = """
    detector: Detr
    offline: random_encoders
    released: ask_released with_boxes with_guesses
"""
__getattr__ = _exports(__name__, _NAMES)
