"""OctoBERT (section 3.1 of the paper), with one file for each block of its Figure 4."""

from octobert.model.additions.box_rules import box_scores
from octobert.model.base import Model, as_corners
from octobert.model.heads import Output, PositionHead, WordHead
from octobert.model.losses import compute_losses, count_targets
from octobert.model.matching import match, matching_cost
from octobert.model.octobert import OctoBERT
from octobert.model.selection import select_boxes
