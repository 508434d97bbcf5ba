"""The rivals and ablations that are not OctoBERT with other settings."""

from octobert import _exports

_NAMES = """
    detector: Detr
    offline: random_encoders
    released: dino_boxes vilt_words
"""
__getattr__ = _exports(__name__, _NAMES)
