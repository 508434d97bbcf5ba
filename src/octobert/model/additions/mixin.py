"""The points at which `OctoBERT` calls our additions."""

import torch
from torch import Tensor, nn

from octobert.core.settings import ModelSettings
from octobert.inputs.batches import Batch
from octobert.model.additions.anchored_decoder import AnchoredDecoder
from octobert.model.additions.fine_grid import AttentionMaps, FineAttention
from octobert.model.additions.fine_image_encoder import FineImageEncoder
from octobert.model.additions.packing import Packing
from octobert.model.additions.presence import Presence, presence_head
from octobert.model.additions.proposal_decoder import ProposalDecoder
from octobert.model.additions.proposals import (
    Proposals,
    ProposalScorer,
    ScoredProposals,
    patch_probabilities,
)
from octobert.model.additions.proposing_encoder import ProposingEncoder
from octobert.model.heads import Output
from octobert.model.image_encoder import ImageEncoder, ImagePatches
from octobert.model.joint_sequence import JointSequence
from octobert.model.layers import Memory, padding_bias
from octobert.model.object_decoder import ObjectDecoder, Objects
from octobert.model.text_encoder import TextEncoder


def encoder_class(settings: ModelSettings) -> type[ImageEncoder]:
    if settings.proposal_layers:
        return ProposingEncoder
    return FineImageEncoder if settings.fine_grid else ImageEncoder


def decoder_class(settings: ModelSettings) -> type[ObjectDecoder]:
    if settings.proposal_layers:
        return ProposalDecoder
    return AnchoredDecoder if settings.anchored else ObjectDecoder


class AdditionsMixin:
    """Each method does nothing unless the setting of its addition is on.

    It is a mixin, and not a submodule, because saved files name these layers at the model's top.
    """

    settings: ModelSettings
    text_encoder: TextEncoder
    cross_encoder: nn.ModuleList
    cross_norm: nn.Module

    def build_additions(self, settings: ModelSettings) -> None:
        if settings.fine_grid:
            self.token_query = nn.Linear(settings.width, settings.width)
            self.token_cover = FineAttention(settings.width)
        if settings.proposal_layers:
            self.score_one_object = ProposalScorer(settings.width)
            self.score_all_objects = ProposalScorer(settings.width)
            self.read_proposals = nn.Linear(settings.width, settings.width)
        if settings.absence:
            self.presence_head = presence_head(settings.width)

    def encode_one_way(
        self, patches: ImagePatches, tokens: Tensor, attention_mask: Tensor
    ) -> JointSequence:
        """Let the tokens attend to the image, and not the reverse, so captions can share an image.

        Each token then scores the proposals, and adds the patches of its favourites to its state.
        """
        proposals, packing, memory = _shared(patches, attention_mask)
        tokens = packing.pack(tokens)
        for layer in self.cross_encoder:
            tokens = layer(tokens, bias=packing.bias, memory=memory)
        tokens = self.cross_norm(tokens)
        log_probs = self.score_one_object(tokens, memory, proposals)
        tokens = tokens + self.read_proposals(patch_probabilities(log_probs) @ patches.states)
        text, bias = packing.unpack(tokens), padding_bias(attention_mask)
        return JointSequence(text, torch.zeros_like(text), bias, 0, packing.unpack(log_probs))

    def attend_to_fine_grid(self, joint: JointSequence, patches: ImagePatches) -> JointSequence:
        """Let each token attend to the fine grid, and add the result to its state."""
        if patches.fine is None:
            return joint
        image, text = joint.image, joint.text
        patch_scores = self.token_query(text) @ image.mT / text.shape[-1] ** 0.5
        attention_maps, attended = self.token_cover(text, patch_scores, patches.fine)
        states = torch.cat([image, text + attended], dim=1)
        return joint._replace(states=states, attention_maps=attention_maps)

    def add_maps(
        self,
        output: Output,
        patches: ImagePatches,
        joint: JointSequence,
        objects: Objects,
        text: Tensor,
    ) -> Output:
        """Fill in the output's `covers` or its `proposals`."""
        if patches.fine is not None:
            assert objects.attention_maps is not None and joint.attention_maps is not None
            maps = AttentionMaps(objects.attention_maps, joint.attention_maps, patches.fine.boxes)
            return output._replace(covers=maps)
        if patches.proposals is not None:
            image_of = patches.proposals.image_of
            assert image_of is not None and joint.attention_maps is not None
            proposals, packing, memory = _shared(patches, attention_mask=joint.bias[:, 0, 0] == 0)
            all_objects = self.score_all_objects(packing.pack(text), memory, proposals)
            corners = proposals.corners.index_select(0, image_of)
            scored = ScoredProposals(corners, joint.attention_maps, packing.unpack(all_objects))
            return output._replace(proposals=scored)
        return output

    def add_presence(
        self, output: Output, images: ImagePatches, tokens: Tensor, batch: Batch
    ) -> Output:
        """Fill in the output's `presence`: for the batch's `phrases`, or else for its captions."""
        if not self.settings.absence:
            return output
        if batch.phrases is not None:
            tokens = self.text_encoder(batch.phrases)
        queries = self.presence_head(tokens).float()
        return output._replace(presence=Presence(queries, images.states.float(), images.is_real))


def _shared(patches: ImagePatches, attention_mask: Tensor) -> tuple[Proposals, Packing, Memory]:
    """Return what the tokens need in order to read images that their captions share."""
    proposals = patches.proposals
    assert proposals is not None and proposals.image_of is not None
    packing = Packing(attention_mask, proposals.image_of, len(patches.states))
    return proposals, packing, Memory(patches.states, bias=padding_bias(patches.is_real))
