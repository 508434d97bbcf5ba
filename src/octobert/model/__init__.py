"""OctoBERT (section 3.1), one file per block of the architecture."""

from octobert import _exports

_NAMES = """
    backbone: Backbone
    base: as_corners
    files: read_tensors saved_weights write_tensors
    heads: Output WordHead
    inputs: cell_boxes
    losses: compute_losses contrastive_loss count_targets position_loss
    matching: match matching_cost
    objects: box_of_cells
    octobert: box_scores select_boxes
"""
__getattr__ = _exports(__name__, _NAMES)
