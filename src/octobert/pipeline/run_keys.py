"""Which folder holds the run of some settings."""

from pathlib import Path

import yaml

from octobert.cache import DAMAGED, file_hash
from octobert.hub import revision_of
from octobert.pipeline.profiles import Profile
from octobert.settings import ARCHITECTURES, ModelSettings, TrainingSettings
from octobert.storage import fingerprint
from octobert.training.runs import Run


def find_run(models: Path, variant: str, profile: Profile, data: str, start: str | None) -> Run:
    """`data` names the pre-training data, and `start` the run and step that it begins from."""
    model, wanted = profile.model, deciding_settings(profile.seed, profile.model, profile.training)
    names = model.backbone.name, model.text.name, *([model.detector.name] if model.detector else [])
    code = [] if model.architecture in ARCHITECTURES else [*map(file_hash, profile.plugins)]
    key = fingerprint(wanted, [revision_of(name) for name in names] + code, data, start)
    if not (folder := models / f"{variant}-{key}").exists():
        for other in sorted(models.glob(f"{variant}-{'?' * len(key)}")):
            if _release_0_1_settings(Run(other), data, start) == wanted:
                return Run(other)
    return Run(folder)


def deciding_settings(seed: int, model: ModelSettings, training: TrainingSettings) -> str:
    """What can change the weights. A setting that is left at its default changes no key."""
    return fingerprint(
        seed,
        model.model_dump(exclude_defaults=True, exclude={"box_rule"}),
        training.model_dump(exclude_defaults=True, exclude={"snapshots"}),
    )


def _release_0_1_settings(run: Run, data: str, start: str | None) -> str | None:
    """Release 0.1 named a folder after every setting, so its name proves the data and the start."""
    try:
        saved = yaml.safe_load(run.settings_file.read_bytes())
        seed, model, training = saved["seed"], saved["model"], saved["training"]
        if fingerprint(seed, model, training, data, start) == run.key:
            return deciding_settings(seed, ModelSettings(**model), TrainingSettings(**training))
    except (*DAMAGED, yaml.YAMLError, KeyError, TypeError):
        pass
    return None
