"""The models that a study compares: those of `params/variants.yml`, and a profile's own."""

import csv
import re
from functools import cache
from typing import Any

from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import SandboxedEnvironment

from octobert.core.errors import InputError, located
from octobert.core.hub import load_tokenizer
from octobert.core.settings import Profile, VariantSettings, merge
from octobert.core.storage import ROOT, read_text
from octobert.data.readers.profiles import VARIANTS_FILE, map_leaves, parse_yaml
from octobert.inputs.backbone import check_backbone

BUILT_IN = {
    name: VariantSettings(**fields)
    for name, fields in merge({}, parse_yaml(read_text(VARIANTS_FILE), "variants.yml")).items()
}
# The rows of our tables that are no variant, each with its group, label and colour.
OTHER_ROWS = [*csv.DictReader(read_text(ROOT / "params" / "labels.csv").splitlines())]


def variant_settings(profile: Profile, name: str) -> VariantSettings:
    if name not in (variants := BUILT_IN | profile.variants):
        raise InputError(f"No variant {name!r}. The variants are {', '.join(variants)}.")
    return variants[name]


def variant_profile(profile: Profile, name: str) -> Profile:
    """Return the profile with a variant's changes applied."""
    changes = variant_settings(profile, name).model_dump()["changes"]
    with located(f"variants.{name}"):
        return profile.changed(compute_expressions(changes, profile))


def seeds_of(profile: Profile, model: str, one_seed: bool = False) -> list[int]:
    """List the seeds under which a model is measured. The corpus is the same under all."""
    variant = (BUILT_IN | profile.variants).get(model)
    seeds = [0] if model == "corpus" else sorted(profile.seeds) or [profile.seed]
    return seeds[:1] if one_seed or (variant and variant.one_seed) else seeds


def compute_expressions(settings: Any, profile: Profile) -> Any:
    """Replace each "{{ … }}" in some nested settings by its value under a profile."""
    tracked = [step / profile.training.steps for step in profile.tracked_steps]
    values = profile.model_dump() | {"tracked": tracked, "head": profile.model.head}

    def computed(setting: Any) -> Any:
        if not (found := isinstance(setting, str) and re.fullmatch(r"\{\{(.+)\}\}", setting)):
            return setting
        try:
            return _expression(found[1])(**values)
        except (TemplateError, ArithmeticError, TypeError) as error:
            raise InputError(f"{setting}: {error}") from error

    return map_leaves(settings, computed)


@cache
def _expression(source: str) -> Any:
    return SandboxedEnvironment(undefined=StrictUndefined).compile_expression(source, False)


def _shared_settings(profile: Profile, name: str) -> dict[str, Any]:
    """Return the settings that a variant must share with its parent."""
    return variant_profile(profile, name).model.model_dump(exclude={"position_head"})


def check_variants(profile: Profile, *trained: str) -> None:
    """Refuse a profile's variant that cannot train, or a backbone of `trained`, before any work."""
    taken = {*BUILT_IN, *(row["row"] for row in OTHER_ROWS if row["group"] == "table 1")}
    earlier = {*BUILT_IN}
    for name, variant in profile.variants.items():
        if name in taken or name.startswith(("released-", "outside-")):
            raise InputError(f"variants.{name}: Table 1 has a row of that name already")
        model = variant_profile(profile, name).model
        tokens = [load_tokenizer(m.text.name).get_vocab() for m in (model, profile.model)]
        if tokens[0] != tokens[1] or model.vocabulary != profile.model.vocabulary:
            raise InputError(f"variants.{name}: must keep the tokenizer and the vocabulary")
        parent = variant.parent
        if parent and (
            parent not in earlier
            or _shared_settings(profile, parent) != _shared_settings(profile, name)
        ):
            raise InputError(
                f"variants.{name}: its parent must be an earlier one of the same model"
            )
        earlier.add(name)
    for name in trained:
        if (model := variant_profile(profile, name).model).sees:
            check_backbone(model.backbone, model.image.square or model.image.short_side)
