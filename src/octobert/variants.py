"""The models that the paper compares. Each is its profile with a few settings changed.

All but the language model read the same batches with the same masks, at the same rates. The short
ones stop early, and are compared with the main pair's snapshots of that step.
"""

from typing import Any

from octobert.config import Profile
from octobert.errors import InputError

VARIANTS = {
    "octobert": "the full model",
    "without-g": "no grounding losses",
    "without-g-ft": "without-g, then fine-tuned with all losses",
    "without-init": "a text encoder that starts random",
    "without-init-g": "both of those",
    "without-init-g-ft": "without-init-g, then fine-tuned with all losses",
    "without-o": "no decoders: one deep cross-encoder, and MLM alone",
    "text-only": "without-o without the image",
    "localiser": "grounding of whole captions, and no MLM",
    "detect-and-recognize": "the VisualBERT architecture on a frozen detector's regions",
    "language-model-ft": "a released RoBERTa, fine-tuned on the captions",
}
ABLATIONS = ("octobert", "without-init", "without-g", "without-o", "text-only")  # of Figure 9


def parent_of(name: str) -> str | None:
    """The variant whose weights this one starts from."""
    parent = name.removesuffix("-ft")
    return parent if parent != name and parent in VARIANTS else None


def variant_profile(profile: Profile, name: str) -> Profile:
    if name not in VARIANTS:
        raise InputError(f"No variant {name!r}. The variants are {', '.join(VARIANTS)}.")
    short = {"training.stop": profile.experiments.short, "training.snapshots": []}
    no_grounding = {"training.weights": {"position": 0, "contrastive": 0}}
    no_init = {"model.text": {"pretrained": False, "frozen": False, "trained_layers": None}}
    steps = profile.experiments.fine_tune_steps
    tuning = {
        "training": {"steps": steps, "drops": [], "snapshots": []},
        "runtime.validate_every": max(steps // 4, 1),  # enough to draw its curve
    }
    one_stack = _one_stack(profile) | short
    whole = {"training.snapshots": sorted({*profile.training.snapshots, profile.experiments.short})}
    changes: dict[str, dict[str, Any]] = {
        "octobert": whole,
        "without-g": whole | no_grounding,
        "without-g-ft": tuning,
        "without-init": no_init | short,
        "without-init-g": no_init | no_grounding | short,
        "without-init-g-ft": no_init | tuning,
        "without-o": one_stack | {"model.architecture": "fusion"},
        "text-only": one_stack | {"model.architecture": "text"},
        "localiser": short
        | {"training": {"weights.mlm": 0, "mask_groundable": 0, "mask_other": 0}},
        "detect-and-recognize": one_stack
        | {"model.architecture": "regions", "model.detector": profile.baselines.detector},
        "language-model-ft": _language_model(profile),
    }
    return profile.changed(changes[name])


def _one_stack(profile: Profile) -> dict[str, Any]:
    """All layers in the cross-encoder. Wider feed-forward nets make up for lost cross-attention."""
    model = profile.model
    decoders = model.object_layers + model.text_layers
    depth = model.encoder_layers + decoders
    # An attention has 4 × width² weights, and a feed-forward unit has 2 × width.
    wider = model.feed_forward + round(2 * model.width * decoders / depth)
    return {"model": {"encoder_layers": depth, "feed_forward": wider}}


def _language_model(profile: Profile) -> dict[str, Any]:
    own = profile.baselines.language_model
    text = {"pretrained": True, "frozen": False, "window": 0}
    text |= own.model_dump(include={"name", "layers", "trained_layers"})
    schedule = {"warmup": 0.1, "text_warmup": 0.1, "decay": 0.9, "drops": [], "snapshots": []}
    training = {"optimiser": "adamw", "text_rate": own.rate, "weight_decay": 0.01, **schedule}
    return {
        "model": {"architecture": "language", "vocabulary": "tokenizer", "text": text},
        "training": training | own.model_dump(include={"steps", "batch_size", "rate"}),
        "training.captions_per_image": 1,
    }
