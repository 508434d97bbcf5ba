"""The three points at which `OctoBERT` calls the fine grid and the presence head."""

import torch
from torch import Tensor, nn

from octobert.core.settings import ModelSettings
from octobert.model.additions.fine_grid import AttentionMaps, FineAttention
from octobert.model.additions.presence import Presence, presence_head
from octobert.model.heads import Output
from octobert.model.image_encoder import ImagePatches
from octobert.model.joint_sequence import JointSequence
from octobert.model.object_decoder import Objects


class AdditionsMixin:
    """Each method does nothing unless `model.fine_grid` or `model.absence` is set.

    It is a mixin, and not a submodule, because saved files name these layers at the model's top.
    """

    settings: ModelSettings

    def build_additions(self, settings: ModelSettings) -> None:
        if settings.fine_grid:
            self.token_query = nn.Linear(settings.width, settings.width)
            self.token_cover = FineAttention(settings.width)
        if settings.absence:
            self.presence_head = presence_head(settings.width)

    def attend_to_fine_grid(self, joint: JointSequence, patches: ImagePatches) -> JointSequence:
        """Let each token attend to the fine grid, and add the result to its state."""
        if patches.fine is None:
            return joint
        image, text = joint.image, joint.text
        patch_scores = self.token_query(text) @ image.mT / text.shape[-1] ** 0.5
        attention_maps, attended = self.token_cover(text, patch_scores, patches.fine)
        states = torch.cat([image, text + attended], dim=1)
        return joint._replace(states=states, attention_maps=attention_maps)

    def add_outputs(
        self,
        output: Output,
        images: ImagePatches,
        tokens: Tensor,
        patches: ImagePatches,
        joint: JointSequence,
        objects: Objects,
    ) -> Output:
        """Fill in the output's `covers` and `presence`."""
        if patches.fine is not None:
            assert objects.attention_maps is not None and joint.attention_maps is not None
            maps = AttentionMaps(objects.attention_maps, joint.attention_maps, patches.fine.boxes)
            output = output._replace(covers=maps)
        if self.settings.absence:
            queries = self.presence_head(tokens).float()
            presence = Presence(queries, images.states.float(), images.is_real)
            output = output._replace(presence=presence)
        return output
