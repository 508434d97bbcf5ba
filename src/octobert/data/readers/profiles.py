"""Reading a profile: its YAML file, those that it extends, and overrides."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from octobert.core.errors import InputError
from octobert.core.plugins import run_plugins
from octobert.core.settings import Profile, merge
from octobert.core.storage import PHOTOGRAPHS, ROOT, beside, fingerprint, read_text, validated
from octobert.data.readers.tables import read_word_list

VARIANTS_FILE = ROOT / "params" / "variants.yml"
EXPERIMENTS_FILE = ROOT / "params" / "experiments.yml"
WORD_LISTS = {"gova": ("seen", "unseen", "tuning"), "naming": ("names", "hypernyms")}


def map_leaves(settings: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(settings, dict):
        return {name: map_leaves(value, change) for name, value in settings.items()}
    if isinstance(settings, list):
        return [map_leaves(value, change) for value in settings]
    return change(settings)


def without_folder(setting: Any) -> Any:
    local = isinstance(setting, Path) or isinstance(setting, str) and Path(setting).is_absolute()
    return Path(setting).name if local else setting


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse `KEY=VALUE` strings into overrides, with values in YAML."""
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment}: write KEY=VALUE, such as training.steps=100")
        overrides = merge(overrides, {key.strip(): parse_yaml(value, f"--set {assignment}")})
    return overrides


def load_profile(profile: str | Path, overrides: Mapping[str, Any] | None = None) -> Profile:
    """Load and check a profile's settings. This also runs the profile's `plugins`.

    Args:
        profile: The name of a profile in `params/`, or the path of a YAML file.
        overrides: Changes to it, nested or with dotted names, such as `{"training.steps": 200}`.

    Returns:
        The settings, with an attribute for each section of `params/paper.yml`.
    """
    if not isinstance(overrides, Mapping | None):
        raise InputError(f"overrides must be a mapping of settings, not {overrides!r}")
    path = _locate(str(profile), Path())
    settings = merge(_read_profile(path, ()), _with_lists(overrides or {}, Path("overrides")))
    if isinstance(plugins := settings.get("plugins"), list):
        run_plugins(plugins)
    return validated(Profile, settings, f"profile {profile}")


def _locate(profile: str, folder: Path) -> Path:
    if profile.lower().endswith((".yml", ".yaml")):
        return (folder / Path(profile).expanduser()).resolve()
    files = {*ROOT.glob("params/*.yml")} - {VARIANTS_FILE, EXPERIMENTS_FILE}
    known = {path.stem: path for path in sorted(files)}
    if profile.lower() not in known:
        raise InputError(f"No profile {profile!r}. Give a .yml file or one of {', '.join(known)}.")
    return known[profile.lower()]


def _read_profile(path: Path, descendants: tuple[Path, ...]) -> dict[str, Any]:
    if path in descendants:
        raise InputError(f"{path}: the profile extends itself")
    settings = parse_yaml(read_text(path), str(path))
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
    """Resolve plugins, and word lists that are files, beside the profile that names them."""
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
        """Keep null, no and off as words in a list."""
        for item in node.value:
            if item.tag.endswith((":null", ":bool")):
                item.tag = "tag:yaml.org,2002:str"
        return super().construct_sequence(node, deep)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Keep keys such as 010 as text, and refuse one that would replace an earlier one."""
        names = [str(key.value).lower() for key, _ in node.value]
        for place, (key, _) in enumerate(node.value):
            if not key.tag.endswith((":merge", ":map", ":seq")):
                key.tag = "tag:yaml.org,2002:str"
            if names[place] in names[:place]:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
        return super().construct_mapping(node, deep)


def parse_yaml(text: str, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{source}, line {line}: {error.problem}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{source}: {error}") from error


def check_recorded(profile: Profile, allowed: bool) -> None:
    """Refuse a profile without data, unless only its analysis differs from the precomputed one."""
    if not allowed or profile.name != PHOTOGRAPHS:
        raise InputError(
            f"The {profile.name} profile needs --data: Flickr30K Entities, or your own"
        )
    recorded, free = load_profile(PHOTOGRAPHS), {"seed", "seeds", "runtime", "predictors"}
    ours, theirs = (_dotted(side.model_dump(exclude=free)) for side in (profile, recorded))
    changed = sorted(name for name in ours | theirs if ours.get(name) != theirs.get(name))
    changed += [f"seed {s}" for s in profile.seeds or [profile.seed] if s not in recorded.seeds]
    if changed:
        raise InputError(
            f"The runs of {PHOTOGRAPHS} did not have this setting: {', '.join(changed)}. "
            "Its results are precomputed, so give --data to train with other settings."
        )


def _dotted(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        nested = isinstance(value, dict)
        flat |= _dotted(value, f"{prefix}{name}.") if nested else {prefix + name: value}
    return flat


def profile_file(profile: Profile, folder: Path) -> Path:
    """Write the settings in force, overrides included, where another process can load them."""
    profile.save(path := folder / f"profile-{fingerprint(profile)}.yml")
    return path
