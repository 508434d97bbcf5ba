"""An object decoder whose queries start from the best proposals, as in a two-stage DETR.

Shapes: I images, B captions, Q queries of a caption, S queries of an image, T tokens, P image
patches, N proposals, H heads.
"""

import torch
from torch import Tensor, nn
from torchvision.ops import box_convert, box_iou

from octobert.core.settings import ModelSettings
from octobert.model.additions.anchored_decoder import gaussian_prior
from octobert.model.additions.box_embedding import BoxEmbedding
from octobert.model.additions.packing import Packing
from octobert.model.additions.proposals import FIRST_SIDES
from octobert.model.image_encoder import ImagePatches
from octobert.model.joint_sequence import JointSequence
from octobert.model.layers import Memory, full_precision, padding_bias
from octobert.model.object_decoder import ObjectDecoder, Objects

SAME_OBJECT = 0.6  # proposals with a higher IoU than this start one query


class ProposalDecoder(ObjectDecoder):
    """A query starts from a proposal's box and patch, and from the tokens that chose it.

    Each layer attends to the image around the query's box, and then corrects that box.
    """

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.heads = settings.heads
        self.embed_box = BoxEmbedding(settings.width)
        self.from_tokens = nn.Linear(settings.width, settings.width)
        for parameter in (self.queries, *self.box_head[-1].parameters()):
            nn.init.zeros_(parameter)

    def forward(self, joint: JointSequence, patches: ImagePatches) -> Objects:
        assert patches.proposals is not None and patches.proposals.image_of is not None
        assert joint.attention_maps is not None
        image_of = patches.proposals.image_of
        with torch.no_grad(), full_precision(joint.states):
            preferences = _preferences(joint.attention_maps, joint.bias)
            chosen, corners = choose_proposals(
                preferences.amax(dim=1), patches.proposals.corners[image_of], len(self.queries)
            )
            choosers = preferences.take_along_dim(chosen[:, None], dim=-1).softmax(dim=1).mT
        states = self.queries + self.from_tokens(choosers @ joint.text)

        packing = Packing(torch.ones_like(chosen, dtype=torch.bool), image_of, len(patches.states))
        patch_of = packing.pack(chosen)[..., None] // len(FIRST_SIDES)
        states = packing.pack(states) + patches.states.take_along_dim(patch_of, dim=1)
        box = packing.pack(box_convert(corners, "xyxy", "cxcywh"))
        # The heads range from narrow to so wide that they see the whole image.
        spreads = torch.logspace(-2, 1, self.heads, base=2, device=states.device).view(-1, 1, 1)

        embeddings, boxes = [], []
        for layer in self.layers:
            anchors = box.detach().clamp(0.005, 0.995)
            prior = gaussian_prior(anchors, patches.boxes)[:, None] / spreads**2  # (I, H, S, P)
            memory = Memory(patches.states, bias=prior + padding_bias(patches.is_real))
            states = layer(states + self.embed_box(anchors), bias=packing.bias, memory=memory)
            embedding = self.norm(states)
            with full_precision(states):
                box = (anchors.logit() + self.box_head(embedding.float())).sigmoid()
            embeddings.append(packing.unpack(embedding))
            boxes.append(packing.unpack(box))
        return Objects(torch.stack(embeddings), torch.stack(boxes))


def _preferences(log_probs: Tensor, token_bias: Tensor) -> Tensor:
    """Return (B, T, N) log-scores in which every token that names an object peaks at about 0.

    A token that spreads its probability widely then gets a query as surely as one that does not.
    """
    of_proposals = log_probs[..., :-1]
    names_an_object = of_proposals.logsumexp(dim=-1, keepdim=True)
    relative = of_proposals - of_proposals.amax(dim=-1, keepdim=True)
    return relative + names_an_object + token_bias[:, 0].mT


def choose_proposals(log_scores: Tensor, corners: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Apply non-maximum suppression to all captions at once, and keep `count` proposals of each.

    Returns their (B, Q) indices, and (B, Q, 4) boxes that each average the proposals it suppressed.
    If the proposals run out, the first is repeated.
    """
    chosen, boxes, remaining = [], [], log_scores
    for _ in range(count):
        best = remaining.argmax(dim=1, keepdim=True)
        overlaps = box_iou(corners.take_along_dim(best[..., None], dim=1), corners)[:, 0]
        same_object = (overlaps > SAME_OBJECT).scatter(1, best, True)
        weights = log_scores.masked_fill(~same_object, -torch.inf).softmax(dim=1)
        chosen.append(best)
        boxes.append(weights[:, None] @ corners)
        remaining = remaining.masked_fill(same_object, -torch.inf)
    return torch.cat(chosen, dim=1), torch.cat(boxes, dim=1)
