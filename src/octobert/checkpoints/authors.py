"""Reading the checkpoint that the authors of World-to-Words released, `plain_model.pth`."""

import argparse
import pickle
import re
from pathlib import Path, PosixPath

import torch
from torch import Tensor

from octobert.core.errors import InputError
from octobert.core.settings import ModelSettings
from octobert.core.storage import ROOT, read_json
from octobert.model.files import restore_weights
from octobert.model.octobert import OctoBERT

# Substitutions that turn their tensor names into ours, applied in order. The tensors left over are
# unused by their model too: RoBERTa's pooler, and a head for masked image modelling.
RENAMES = {
    r"^transformer\.": "",
    r"^backbone\.0\.body": "image_encoder.backbone.body",
    r"^input_proj": "image_encoder.project",
    r"^text_encoder": "text_encoder.roberta",
    r"^resizer\.fc": "text_encoder.project",
    r"^resizer\.layer_norm": "text_encoder.norm",
    r"^(vl_encoder\..*)norm2": r"\1feed_norm",
    r"^(detection_decoder\..*)norm3": r"\1cross_norm",
    r"\.norm1\.": ".self_norm.",
    r"\.norm2\.": ".cross_norm.",
    r"\.norm[34]\.": ".feed_norm.",
    r"^vl_encoder\.layers": "cross_encoder",
    r"^detection_decoder": "object_decoder",
    r"^lang_decoder\.layers": "text_decoder",
    r"^lang_decoder\.norm": "text_norm",
    r"\.self_attn\.": ".self_attention.",
    r"\.(cross_attn_mem|multihead_attn)\.": ".cross_attention.",
    r"\.out_proj\.": ".output.",
    r"\.linear1\.": ".expand.",
    r"\.linear2\.": ".contract.",
    r"^query_embed\.weight": "object_decoder.queries",
    r"^bbox_embed\.layers\.0": "object_decoder.box_head.0",
    r"^bbox_embed\.layers\.1": "object_decoder.box_head.2",
    r"^bbox_embed\.layers\.2": "object_decoder.box_head.4",
    r"^class_embed": "position_head.output",
    r"^mlm_head\.dense": "word_head.hidden.0",
    r"^mlm_head\.layer_norm": "word_head.hidden.2",
    r"^mlm_head\.decoder": "word_head.output",
    r"^contrastive_align_projection_image": "contrastive_head.objects",
    r"^contrastive_align_projection_text": "contrastive_head.text",
}


def read_authors_model(path: str | Path) -> OctoBERT:
    """Load the authors' pickle through torch's restricted reader, which runs no code."""
    path = Path(path)
    try:
        with torch.serialization.safe_globals([argparse.Namespace, PosixPath]):
            stored = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError) as error:
        raise InputError(
            f"{path}: not loaded. It is damaged, or holds objects other than tensors and settings."
        ) from error
    if not isinstance(stored, dict) or not isinstance(stored.get("model"), dict):
        raise InputError(f"{path}: has no `model` entry, so it is not in the authors' layout")
    model = OctoBERT(read_json(ROOT / "params" / "published" / "model.json", ModelSettings))
    # Their frozen batch norms keep no step counter, and their vocabulary is the whole tokenizer's.
    implied = {k: v for k, v in model.state_dict().items() if not v.is_floating_point()}
    restore_weights(model, implied | _renamed(stored["model"]), path)
    return model.eval()


def _renamed(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    ours = {}
    for name, tensor in weights.items():
        for pattern, replacement in RENAMES.items():
            name = re.sub(pattern, replacement, name)
        if "in_proj_" in name:
            for role, part in zip(("query", "key", "value"), tensor.chunk(3), strict=True):
                ours[name.replace("in_proj_", f"{role}.")] = part
        elif name == "image_encoder.project.weight":
            ours[name] = tensor.flatten(1)  # a 1×1 convolution
        else:
            ours[name] = tensor
    return ours
