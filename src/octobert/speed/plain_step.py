"""The plain step that `bench` compares ours with: our model, trained as the authors train theirs.

It differs from our step in these ways:

- Batches are random, and are padded to their largest image.
- The backbone runs once for each caption, and not once for each image.
- The language-modelling head scores every position, and not only the masked ones.
- The optimiser is not fused, so it updates its tensors one by one.
- On a CPU it computes in float32 with torch's default routines, even if there are faster ones.
"""

from contextlib import AbstractContextManager, nullcontext

import torch
import torch.nn.functional as F

from octobert.core.settings import Profile
from octobert.inputs.batches import Batch
from octobert.inputs.pixels import whole_view
from octobert.model.base import Model
from octobert.model.heads import Output
from octobert.model.octobert import OctoBERT
from octobert.training.distributed import ProcessGroup
from octobert.training.loader import BatchLoader, Group, Slot
from octobert.training.optimisers import build_optimisers
from octobert.training.trainer import Trainer


class PlainBatchLoader(BatchLoader):
    """The captions and crops of `BatchLoader`, but shuffled, and with no image shared."""

    def plan_epoch(self, epoch: int) -> list[list[Slot]]:
        slots = [slot for batch in super().plan_epoch(epoch) for slot in batch]
        alone = []
        for place in self.rng(epoch).permutation(len(slots)):
            index, group = slots[place]
            view = group.view or whole_view(self.examples[index].picture, self.profile.model.image)
            alone.append((index, Group([index], view)))
        size = self.settings.batch_size
        return [alone[start : start + size] for start in range(0, len(alone), size)]


class PlainOctoBERT(OctoBERT):
    def forward(self, batch: Batch) -> Output:
        height, width = (max(image.shape[axis] for image in batch.images) for axis in (0, 1))
        padded = [
            F.pad(image, (0, 0, 0, width - image.shape[1], 0, height - image.shape[0]))
            for image in batch.images
        ]
        everywhere = torch.arange(batch.ids.numel(), device=self.device)
        output = super().forward(batch._replace(images=padded, masked_positions=everywhere))
        return output._replace(word_logits=output.word_logits[batch.masked_positions])


class PlainTrainer(Trainer):
    def __init__(self, model: Model, profile: Profile, group: ProcessGroup) -> None:
        precision = "float32" if group.device.type == "cpu" else profile.training.precision
        changes = {"runtime.compile": False, "training.precision": precision}
        super().__init__(model, profile.changed(changes), group)
        stop_padding_shapes(self)
        self.optimisers = build_optimisers(model, profile.training, fused=False)

    def routines(self) -> AbstractContextManager[None]:
        return nullcontext()


def stop_padding_shapes(trainer: Trainer) -> None:
    """Switch off the padding to a few fixed shapes that our step uses on a GPU."""
    assert isinstance(trainer.model, OctoBERT)
    trainer.few_shapes = trainer.model.image_encoder.few_shapes = False
