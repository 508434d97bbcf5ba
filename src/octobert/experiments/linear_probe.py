"""A linear probe for grounding: training the two alignment heads on a frozen model."""

from octobert.experiments.schedules import ONE_CYCLE
from octobert.model.losses import count_targets
from octobert.model.octobert import OctoBERT
from octobert.pipeline.study import Study
from octobert.pipeline.variants import variant_profile
from octobert.training.distributed import ProcessGroup
from octobert.training.loader import BatchLoader
from octobert.training.trainer import Trainer


def train_alignment_heads(study: Study, model: OctoBERT) -> OctoBERT:
    """Train only the position and contrastive heads, on the first cycle of w/o G's fine-tuning."""
    profile = variant_profile(study.profile.changed(ONE_CYCLE), "without-g-ft")
    model.requires_grad_(False)
    model.position_head.requires_grad_(True)
    model.contrastive_head.requires_grad_(True)

    trainer = Trainer(model, profile, ProcessGroup(profile.runtime))
    loader = BatchLoader(study.dataset.examples, profile, study.features)
    loader.fill(study.device)
    for step in range(len(loader)):
        batches = loader[step]
        trainer.update(step, batches, count_targets(batches))
    return model
