"""OctoBERT (section 3.1), one file per block of the architecture."""

from octobert import _exports

_NAMES = """
    backbone: Backbone
    base: as_corners
    heads: Output WordHead
    losses: compute_losses count_targets
    matching: match matching_cost
    octobert: box_scores
"""
__getattr__ = _exports(__name__, _NAMES)
