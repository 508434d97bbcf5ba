"""The models that the paper compares. Each is its profile with a few settings changed.

All but the language model read the same batches with the same masks, at the same rates. The short
ones stop early, and are compared with the main pair's snapshots of that step.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from octobert.errors import InputError, located
from octobert.pipeline.profiles import Profile, merge

Changes = dict[str, Any]


def acquisition_steps(profile: Profile) -> list[int]:
    """The log-spaced steps at which single words are tracked."""
    last = profile.training.step_at(profile.experiments.short)
    steps = np.geomspace(last, 1, profile.experiments.acquisition_steps)
    return sorted({round(step) for step in steps})


def _tracked(profile: Profile) -> Changes:
    return {"training.snapshots": [s / profile.training.steps for s in acquisition_steps(profile)]}


def _whole(profile: Profile) -> Changes:
    shares = {*profile.training.snapshots, *_tracked(profile)["training.snapshots"]}
    return {"training.snapshots": sorted(shares)}


def _short(profile: Profile) -> Changes:
    return {"training.stop": profile.experiments.short, "training.snapshots": []}


def _rounds(first: int, rounds: int) -> Changes:
    return {"steps": first * 2 ** (rounds - 1), "rounds": rounds, "drops": [], "snapshots": []}


def _tuning(profile: Profile) -> Changes:
    own = profile.experiments
    return {
        "training": _rounds(own.fine_tune_steps, own.fine_tune_rounds),
        "training.rate": own.fine_tune_rate or profile.training.rate,
        "runtime.validate_every": max(own.fine_tune_steps // 2, 1),  # enough to draw its curve
    }


def _one_stack(profile: Profile) -> Changes:
    """All layers in the cross-encoder. Wider feed-forward nets make up for lost cross-attention."""
    model = profile.model
    decoders = model.object_layers + model.text_layers
    depth = model.encoder_layers + decoders
    # An attention has 4 × width² weights, and a feed-forward unit has 2 × width.
    wider = model.feed_forward + round(2 * model.width * decoders / depth)
    return {"model": {"encoder_layers": depth, "feed_forward": wider}}


def _no_init(profile: Profile) -> Changes:
    """Random layers cannot be cached, so a profile may give this variant fewer of them."""
    layers = profile.experiments.without_init_layers
    text: Changes = {"pretrained": False, "frozen": False, "trained_layers": None}
    return {"model.text": text | ({} if layers is None else {"layers": layers})}


def _regions(profile: Profile) -> Changes:
    return {"model": {"architecture": "regions", "detector": profile.baselines.detector}}


def _language_model(profile: Profile) -> Changes:
    own = profile.baselines.language_model
    text = {"pretrained": True, "frozen": False, "window": 0}
    text |= own.model_dump(include={"name", "layers", "trained_layers"})
    schedule = {"warmup": 0.1, "text_warmup": 0.1, "decay": 0.9, **_rounds(own.steps, own.rounds)}
    training = {"optimiser": "adamw", "text_rate": own.rate, "weight_decay": 0.01, **schedule}
    return {
        "model": {"architecture": "language", "vocabulary": "tokenizer", "text": text},
        "training": training | own.model_dump(include={"batch_size", "rate"}),
        "training.captions_per_image": 1,
    }


NO_G: Changes = {"training.weights": {"position": 0, "contrastive": 0}}
NO_MLM: Changes = {"training": {"weights.mlm": 0, "mask_groundable": 0, "mask_other": 0}}
FUSION, TEXT = ({"model.architecture": name} for name in ("fusion", "text"))


class Variant(NamedTuple):
    label: str
    colour: str  # of the figures' palette
    meaning: str
    changes: list[Changes | Callable[[Profile], Changes]]
    parent: str | None = None  # the variant whose weights it starts from


# fmt: off
TABLE = {
    "octobert": Variant("OctoBERT", "blue",
        "the full model", [_whole]),
    "without-g": Variant("OctoBERT w/o G", "orange",
        "no grounding losses", [_whole, NO_G]),
    "without-g-ft": Variant("OctoBERT w/o G (FT)", "orange",
        "without-g, then fine-tuned with all losses", [_tuning], "without-g"),
    "without-init": Variant("OctoBERT w/o Init", "green",
        "a text encoder that starts random", [_short, _no_init]),
    "without-init-g": Variant("OctoBERT w/o Init, w/o G", "green",
        "both of those", [_short, _no_init, NO_G]),
    "without-init-g-ft": Variant("OctoBERT w/o Init, w/o G (FT)", "green",
        "without-init-g, then fine-tuned with all losses", [_tuning, _no_init], "without-init-g"),
    "without-o": Variant("OctoBERT w/o O", "pink",
        "no decoders: one deep cross-encoder, and MLM alone", [_short, _one_stack, FUSION]),
    "text-only": Variant("Text-only", "black",
        "without-o without the image", [_short, _tracked, _one_stack, TEXT]),
    "localiser": Variant("Localiser alone", "red",
        "grounding of whole captions, and no MLM", [_short, NO_MLM]),
    "detect-and-recognize": Variant("Detect-and-Recognize", "sky",
        "the VisualBERT architecture on a detector's regions", [_short, _one_stack, _regions]),
    "language-model-ft": Variant("Language model (FT)", "grey",
        "a released RoBERTa, fine-tuned on the captions", [_language_model]),
}
# fmt: on
VARIANTS = {name: row.meaning for name, row in TABLE.items()}
# The other rows of Table 1, whose names a profile's variants cannot take.
OTHER_ROWS = (
    r"checkpoint|octobert-short|localiser-told|produce-and-localize|language-model|wrong-image"
    r"|whole-image-box|unigram-guess|(released|outside)-.*|(roberta|visualbert)(-ft)?|vilt|mdetr"
)
ABLATIONS = ("octobert", "without-init", "without-g", "without-o", "text-only")  # of Figure 9


def parent_of(name: str) -> str | None:
    return TABLE[name].parent if name in TABLE else None


def variant_names(profile: Profile) -> list[str]:
    return [*TABLE, *profile.variants]


def variant_profile(profile: Profile, name: str) -> Profile:
    if name not in variant_names(profile):
        known = ", ".join(variant_names(profile))
        raise InputError(f"No variant {name!r}. The variants are {known}.")
    if name in TABLE:
        changes = (own(profile) if callable(own) else own for own in TABLE[name].changes)
        return profile.changed(reduce(merge, changes, {}))
    with located(f"variants.{name}"):
        return profile.changed(profile.variants[name].model_dump()["changes"])
