"""What a model reads: tokens, pixels, batches, and the cached output of the frozen encoders."""

from octobert.inputs.backbone import Backbone
from octobert.inputs.batches import Batch, collate
from octobert.inputs.feature_cache import FeatureCache
from octobert.inputs.pixels import picture_of
from octobert.inputs.tokens import Masked, Tokeniser, count_tokens
