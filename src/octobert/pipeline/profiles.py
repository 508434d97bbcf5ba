"""Profiles: the settings of a whole study, and the YAML files and overrides that give them."""

import re
import runpy
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import Field, StringConstraints, model_validator

from octobert.data.readers.tables import read_word_list
from octobert.errors import InputError
from octobert.settings import (
    BaselineSettings,
    ExperimentSettings,
    FastMappingSettings,
    FewShotSettings,
    File,
    GovaSettings,
    ModelSettings,
    NamingSettings,
    PredictorSettings,
    RuntimeSettings,
    Seed,
    Settings,
    TrainingSettings,
    VariantSettings,
    WorldSettings,
)
from octobert.storage import ROOT, atomic, beside, read_text, validated

WORD_LISTS = {"gova": ("seen", "unseen", "tuning"), "naming": ("names", "hypernyms")}


class Profile(Settings):
    name: Annotated[str, StringConstraints(pattern=r"^[^./\\][^/\\]*$")]  # it names folders
    seed: Seed
    seeds: Annotated[list[Seed], Field(max_length=100)] = []
    plugins: list[File] = []
    variants: dict[
        Annotated[str, StringConstraints(pattern=r"^[a-z0-9][\w-]{0,39}$")], VariantSettings
    ] = {}
    world: WorldSettings | None
    checkpoint: str | None
    gova: GovaSettings
    model: ModelSettings
    training: TrainingSettings
    runtime: RuntimeSettings
    experiments: ExperimentSettings
    baselines: BaselineSettings
    few_shot: FewShotSettings
    predictors: PredictorSettings
    naming: NamingSettings
    fast_mapping: FastMappingSettings

    @model_validator(mode="after")
    def _can_tune(self) -> Self:
        if len(self.few_shot.rates) * len(self.few_shot.mask_rates) > 1 and not self.gova.tuning:
            raise ValueError("choosing among few_shot.rates or mask_rates needs gova.tuning words")
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds: each may be given once")
        return self

    def changed(self, overrides: Mapping[str, Any]) -> "Profile":
        """This profile with nested or dotted overrides merged in."""
        return validated(Profile, merge(self.model_dump(), overrides), f"profile {self.name}")

    def shareable(self, sections: set[str] | None = None) -> dict[str, Any]:
        """The settings with files by name alone: where they lie is no part of a result."""
        return map_leaves(self.model_dump(include=sections), without_folder)

    def save(self, path: str | Path) -> None:
        """Write every setting, overrides included, as a profile that `load_profile` reads back."""
        with atomic(path) as scratch:
            settings = self.model_dump(mode="json")
            scratch.write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")


def map_leaves(settings: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(settings, dict):
        return {name: map_leaves(value, change) for name, value in settings.items()}
    if isinstance(settings, list):
        return [map_leaves(value, change) for value in settings]
    return change(settings)


def without_folder(setting: Any) -> Any:
    local = isinstance(setting, Path) or isinstance(setting, str) and Path(setting).is_absolute()
    return Path(setting).name if local else setting


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge nested mappings. The key `a.b` is short for `a: {b: …}`."""
    merged = dict(base)
    for dotted, value in overrides.items():
        key, _, rest = str(dotted).strip().lower().partition(".")
        if rest:
            value = {rest: value}
        if isinstance(value, Mapping):
            below = merged.get(key)
            value = merge(below if isinstance(below, Mapping) else {}, value)
        merged[key] = value
    return merged


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Overrides from `KEY=VALUE` strings, with values in YAML."""
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment}: write KEY=VALUE, such as training.steps=100")
        overrides = merge(overrides, {key.strip(): _parse_yaml(value, f"--set {assignment}")})
    return overrides


def load_profile(profile: str | Path, overrides: Mapping[str, Any] | None = None) -> Profile:
    """A profile of `params/` by name, or any YAML file by path."""
    if not isinstance(overrides, Mapping | None):
        raise InputError(f"overrides must be a mapping of settings, not {overrides!r}")
    path = _locate(str(profile), Path())
    settings = merge(_read_profile(path, ()), _with_lists(overrides or {}, Path("overrides")))
    for plugin in settings["plugins"] if isinstance(settings.get("plugins"), list) else ():
        _run_plugin(plugin, read_text(plugin))
    return validated(Profile, settings, f"profile {profile}")


@cache
def _run_plugin(path: Path, text: str) -> None:
    """A user's Python file, once for each of its versions."""
    runpy.run_path(str(path))


def _locate(profile: str, folder: Path) -> Path:
    if profile.lower().endswith((".yml", ".yaml")):
        return (folder / profile).resolve()
    known = {path.stem: path for path in sorted((ROOT / "params").glob("*.yml"))}
    if profile.lower() not in known:
        raise InputError(f"No profile {profile!r}. Give a .yml file or one of {', '.join(known)}.")
    return known[profile.lower()]


def _read_profile(path: Path, descendants: tuple[Path, ...]) -> dict[str, Any]:
    if path in descendants:
        raise InputError(f"{path}: the profile extends itself")
    settings = _parse_yaml(read_text(path), str(path))
    if not isinstance(settings, dict):
        raise InputError(f"{path}: a profile is a mapping of settings, such as `extends: demo`")
    settings = _with_lists(settings, path)
    settings["name"] = str(settings.get("name", path.stem))
    parent = settings.pop("extends", None)
    if parent is None:
        required = {name for name, field in Profile.model_fields.items() if field.is_required()}
        if missing := sorted(required - settings.keys()):
            raise InputError(
                f"{path}: lacks {', '.join(missing)}. Start from a profile, as in `extends: demo`."
            )
        return settings
    return merge(_read_profile(_locate(str(parent), path.parent), (*descendants, path)), settings)


def _with_lists(settings: Mapping[str, Any], source: Path) -> dict[str, Any]:
    """Plugins, and word lists that are files, are looked for beside the profile that names them."""
    merged = merge({}, settings)
    if isinstance(merged.get("plugins"), list):
        merged["plugins"] = [beside(source, str(name)).resolve() for name in merged["plugins"]]
    for section, names in WORD_LISTS.items():
        for name in names if isinstance(merged.get(section), dict) else ():
            value = merged[section].get(name)
            if isinstance(value, str | Path) and not re.fullmatch(r"\d+", str(value)):
                merged[section][name] = read_word_list(beside(source, str(value)))
    return merged


class _Loader(yaml.SafeLoader):
    # No setting is a date, so `2024-05-01` is text.
    yaml_constructors = yaml.SafeLoader.yaml_constructors | {
        "tag:yaml.org,2002:timestamp": yaml.SafeLoader.construct_yaml_str
    }

    def construct_sequence(self, node: yaml.SequenceNode, deep: bool = False) -> list[Any]:
        """In a list of words, PyYAML would read null, no and off as something else."""
        for item in node.value:
            if item.tag.endswith((":null", ":bool")):
                item.tag = "tag:yaml.org,2002:str"
        return super().construct_sequence(node, deep)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """PyYAML would let a second `training:` silently replace the first."""
        names = [str(key.value).lower() for key, _ in node.value]
        for place, (key, _) in enumerate(node.value):
            if names[place] in names[:place]:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
        return super().construct_mapping(node, deep)


def _parse_yaml(text: str, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{source}, line {line}: {error.problem}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{source}: {error}") from error
