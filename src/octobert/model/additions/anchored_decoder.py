"""An object decoder whose queries each hold an anchor box, which every layer refines.

Shapes: B captions, Q queries, P image patches, T tokens, H heads.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from octobert.core.settings import ModelSettings
from octobert.model.additions.box_embedding import BoxEmbedding
from octobert.model.additions.fine_grid import FineAttention
from octobert.model.image_encoder import ImagePatches, patch_boxes
from octobert.model.joint_sequence import JointSequence
from octobert.model.layers import Memory, full_precision
from octobert.model.object_decoder import ObjectDecoder, Objects

MAP_SPREAD = 0.5  # the width of the Gaussian prior on an attention map, relative to its anchor


class AnchoredDecoder(ObjectDecoder):
    """A decoder that learns to localise in far fewer steps than DETR's.

    Each query's cross-attention is biased towards its anchor. After every layer the query computes
    an attention map over the nearby patches. Its next anchor is the box that fits this map, plus
    the box head's correction. With a fine grid the map is over the backbone's single features, and
    the features that it attends to are added to the query's state.
    """

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.heads = settings.heads
        self.embed_box = BoxEmbedding(settings.width)
        self.cover = nn.Linear(settings.width, settings.width)  # the attention maps' query
        self.anchors = nn.Parameter(first_anchors(settings.queries).logit())
        for parameter in self.box_head[-1].parameters():  # the correction starts at zero
            nn.init.zeros_(parameter)
        if settings.fine_grid:
            self.fine_cover = FineAttention(settings.width)

    def embed_positions(self, patches: ImagePatches) -> ImagePatches:
        return self.embed_box.add_to(patches)

    def forward(self, joint: JointSequence, patches: ImagePatches) -> Objects:
        captions, length, width = joint.states.shape
        patch_bias = joint.bias[:, 0, :, : joint.patch_count]
        states = self.queries.expand(captions, -1, -1)
        anchors = self.anchors.sigmoid().expand(captions, -1, -1)
        # The heads range from narrow to so wide that they see the whole image.
        spreads = torch.logspace(-2, 1, self.heads, base=2, device=states.device).view(-1, 1, 1)

        embeddings, boxes, attention_maps = [], [], []
        for layer in self.layers:
            positions = self.embed_box(anchors)
            prior = gaussian_prior(anchors.detach(), patches.boxes)  # (B, Q, P)
            # The (B, H, Q, P + T) bias is zero at the tokens.
            bias = F.pad(prior[:, None] / spreads**2, (0, length - joint.patch_count))
            memory = Memory(joint.states, joint.positions, bias + joint.bias)
            states = layer(states + positions, positions, memory=memory)
            embedding = self.norm(states)

            similarity = self.cover(embedding) @ joint.image.mT / width**0.5
            patch_scores = similarity + prior / MAP_SPREAD**2 + patch_bias
            if patches.fine is None:
                weights, regions = patch_scores.softmax(dim=-1), patches.boxes
            else:
                attention_map, attended = self.fine_cover(embedding, patch_scores, patches.fine)
                attention_maps.append(attention_map)
                states = states + attended
                embedding = self.norm(states)
                weights, regions = attention_map.exp(), patches.fine.boxes

            with full_precision(states):
                rough_box = fit_box(weights, regions).clamp(0.03, 0.97).logit()
                box = (rough_box + self.box_head(embedding.float())).sigmoid()
            embeddings.append(embedding)
            boxes.append(box)
            anchors = box.detach()

        stacked_maps = torch.stack(attention_maps) if attention_maps else None
        return Objects(torch.stack(embeddings), torch.stack(boxes), stacked_maps)


def gaussian_prior(anchors: Tensor, patches: Tensor) -> Tensor:
    """Compute (B, Q, P) log-Gaussians around the anchors, each as wide as its box plus a patch."""
    anchors, patches = anchors[:, :, None], patches[:, None]
    offsets = (patches[..., :2] - anchors[..., :2]) / (anchors[..., 2:] + patches[..., 2:])
    return -offsets.square().sum(dim=-1) / 2


def fit_box(weights: Tensor, patches: Tensor) -> Tensor:
    """Fit (B, Q, 4) boxes to the mean and variance of (B, Q, P) distributions over the patches.

    A uniform distribution of width w has variance w² / 12, so equal weights on a rectangle of
    patches give back that rectangle.
    """
    centres = weights @ patches[..., :2]
    variances = (weights @ patches[..., :2].square() - centres.square()).clamp(min=0)
    sizes = (12 * variances + weights @ patches[..., 2:].square()).sqrt()
    return torch.cat([centres, sizes], dim=-1)


def first_anchors(count: int) -> Tensor:
    """List boxes from coarse to fine: the whole image, then grids of 2×2, 3×3 and so on."""
    largest_side = math.ceil((3 * count) ** (1 / 3))  # 1² + 2² + … + n² exceeds n³ / 3
    grids = [patch_boxes(side, side) for side in range(1, largest_side + 1)]
    return torch.cat(grids)[:count].clamp(max=0.9)
