"""The benchmark's baseline: the same model, trained the way that the authors train theirs.

Random batches are padded to their largest image, the backbone runs once per caption, the word head
scores every position, attention and dropout are torch's own, and the optimiser is not fused. All
else is the tuned step's code.
"""

import torch
import torch.nn.functional as F

from octobert.config import Profile
from octobert.data.batches import Batch
from octobert.data.images import whole_view
from octobert.model.octobert import OctoBERT
from octobert.model.output import Output
from octobert.training.cpu_kernels import stock_kernels
from octobert.training.distributed import ProcessGroup
from octobert.training.optimisers import build_optimisers
from octobert.training.step import Trainer
from octobert.training.stream import Group, Slot, Stream


class PlainStream(Stream):
    """The captions of `Stream`, under the same views, but shuffled and each with its own image."""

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
        padded = [F.pad(x, (0, 0, 0, width - x.shape[1], 0, height - len(x))) for x in batch.images]
        everywhere = torch.arange(batch.ids.numel(), device=self.device)
        with stock_kernels():
            output = super().forward(batch._replace(images=padded, hidden=everywhere))
        return output._replace(word_logits=output.word_logits[batch.hidden])


class PlainTrainer(Trainer):
    def __init__(self, model: PlainOctoBERT, profile: Profile, team: ProcessGroup) -> None:
        super().__init__(model, profile.changed({"runtime.compile": False}), team)
        self.few_shapes = model.image_encoder.few_shapes = False
        self.optimisers = build_optimisers(model, profile.training, fused=False)
