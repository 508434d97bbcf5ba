"""The trainer: its batches, optimisers, checkpoints and loop."""

from octobert.training.augmentation import mask_tokens
from octobert.training.distributed import ProcessGroup
from octobert.training.loader import BatchLoader
from octobert.training.optimisers import learning_rates
from octobert.training.run import Run
from octobert.training.trainer import Trainer
