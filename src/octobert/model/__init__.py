"""OctoBERT (section 3.1), one file per block of the architecture."""

from octobert import _exports

_NAMES = """
    backbone: Backbone
    base: as_corners
    covers: cover_loss shares_of
    files: read_tensors saved_weights write_tensors
    heads: Output PositionHead Presence WordHead
    inputs: cell_boxes
    losses: compute_losses contrastive_loss count_targets position_loss presence_loss
    matching: match matching_cost
    objects: box_of_cells
    selection: box_scores select_boxes
"""
__getattr__ = _exports(__name__, _NAMES)
