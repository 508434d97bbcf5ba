"""Profiles: typed, strictly validated settings. `params/paper.yml` explains each one."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    Tag,
    ValidationError,
    model_validator,
)

from octobert.errors import InputError, describe
from octobert.storage import atomic, read_text

ROOT = Path(__file__).resolve().parents[2]
Share = Annotated[float, Field(ge=0, le=1)]
Word = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=1)]
Stage = Annotated[float, Field(gt=0, le=1)]  # a share of the training steps
File = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
BLOBS = "blobs"  # the built-in detector


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class WorldSettings(Settings):
    scenes: Annotated[int, Field(ge=20)]
    captions_per_scene: PositiveInt
    size: Annotated[int, Field(ge=64, le=1024)]
    seed: NonNegativeInt


class WordRule(Settings):
    """Draw `count` words from the `pool` rarest of those on at least `min_images` images."""

    count: PositiveInt
    min_images: PositiveInt
    pool: PositiveInt | None = None


WordList = Annotated[
    Annotated[WordRule, Tag("rule")] | Annotated[list[Word], Field(min_length=1), Tag("list")],
    Discriminator(lambda value: "rule" if isinstance(value, dict | WordRule) else "list"),
]


class GovaSettings(Settings):
    seen: WordList
    unseen: WordList
    tuning: WordList | None
    seen_tests: PositiveInt
    unseen_tests: PositiveInt
    shots: PositiveInt
    strict: bool
    max_moved: Share
    validation_images: PositiveInt
    analysis_min_images: PositiveInt
    seed: NonNegativeInt


class BackboneSettings(Settings):
    name: str
    pretrained: bool
    stage: int
    normalise: bool
    colour_bins: Literal[0, 2, 3, 4, 5, 6]


class ImageSettings(Settings):
    square: PositiveInt | None
    short_side: PositiveInt
    long_side: PositiveInt


class TextSettings(Settings):
    name: str
    pretrained: bool
    layers: NonNegativeInt
    frozen: bool
    trained_layers: PositiveInt | None
    window: NonNegativeInt


class DetectorSettings(Settings):
    name: str
    size: PositiveInt
    regions: PositiveInt


class ModelSettings(Settings):
    architecture: Literal["octobert", "fusion", "text", "regions", "language"]
    detector: DetectorSettings | None
    backbone: BackboneSettings
    image: ImageSettings
    text: TextSettings
    stack: PositiveInt
    width: PositiveInt
    heads: PositiveInt
    feed_forward: PositiveInt
    encoder_layers: PositiveInt
    object_layers: PositiveInt
    text_layers: PositiveInt
    queries: PositiveInt
    dropout: Annotated[float, Field(ge=0, lt=1)]
    pre_norm: bool
    anchored: bool
    text_reads: Literal["first", "last"]
    positions: Annotated[int, Field(ge=8, le=512)]
    contrastive_width: PositiveInt
    vocabulary: Literal["tokenizer", "corpus"]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.architecture == "regions") != (self.detector is not None):
            raise ValueError("the architecture `regions` needs a detector, and no other takes one")
        if self.width % self.heads or self.width % 4:
            raise ValueError(f"width ({self.width}) must be a multiple of 4 and of heads")
        return self

    @property
    def sees(self) -> bool:
        return self.architecture not in ("text", "language")


class LossWeights(Settings):
    mlm: NonNegativeFloat
    l1: NonNegativeFloat
    giou: NonNegativeFloat
    position: NonNegativeFloat
    contrastive: NonNegativeFloat


class Augmentation(Settings):
    short_sides: Annotated[list[PositiveInt], Field(min_length=1)]
    crop: Share
    mirror: Share
    shift: NonNegativeInt
    channel_dropout: Annotated[float, Field(ge=0, lt=1)]


class TrainingSettings(Settings):
    steps: PositiveInt
    stop: Stage
    snapshots: list[Stage]
    batch_size: PositiveInt
    captions_per_image: PositiveInt
    bucket_batches: NonNegativeInt
    augmentation: Augmentation
    mask_groundable: Share
    mask_other: Share
    weights: LossWeights
    no_object_weight: NonNegativeFloat
    temperature: PositiveFloat
    optimiser: Literal["adamw", "muon"]
    rate: PositiveFloat
    text_rate: PositiveFloat
    warmup: Share
    text_warmup: Share
    decay: Share
    drops: list[PositiveInt]
    weight_decay: NonNegativeFloat
    clip: PositiveFloat
    precision: Literal["auto", "float32", "bfloat16", "float16"]

    def step_at(self, share: float) -> int:
        return max(round(share * self.steps), 1)

    @property
    def last_step(self) -> int:
        return self.step_at(self.stop)

    @property
    def snapshot_steps(self) -> list[int]:
        return sorted({self.step_at(share) for share in self.snapshots if share <= self.stop})


class ExperimentSettings(Settings):
    short: Stage
    fine_tune_steps: PositiveInt


class LanguageModelSettings(Settings):
    name: str
    layers: PositiveInt
    trained_layers: PositiveInt | None
    steps: PositiveInt
    batch_size: PositiveInt
    rate: PositiveFloat


class BaselineSettings(Settings):
    language_model: LanguageModelSettings
    detector: DetectorSettings
    producer: str | None
    localiser: str | None
    outside: list[File]

    @model_validator(mode="after")
    def _named_apart(self) -> Self:
        if len({path.stem for path in self.outside}) < len(self.outside):
            raise ValueError("each file of `outside` names a row, so their names must differ")
        return self


class FewShotSettings(Settings):
    shots: Annotated[list[PositiveInt], Field(min_length=1)]
    steps_per_word: PositiveInt
    batch_size: PositiveInt
    rates: Annotated[list[PositiveFloat], Field(min_length=1)]
    mask_rates: Annotated[list[Stage], Field(min_length=1)]
    seen_sample: PositiveInt


class PredictorSettings(Settings):
    ratings: File | None
    authors: File | None
    min_tests: PositiveInt


class NamingSettings(Settings):
    referit: File | None
    train_images: PositiveInt | None
    test_images: PositiveInt | None
    names: Annotated[int, Field(ge=2)] | Annotated[list[Word], Field(min_length=2)]
    backbone: BackboneSettings
    crop: Annotated[int, Field(ge=32, le=1024)]
    vectors: File | None
    spacy_model: str | None
    ridge: PositiveFloat
    lasso: PositiveFloat
    folds: Annotated[int, Field(ge=2)]
    hypernyms: list[Word]
    plurals: list[tuple[Word, Word]] | None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.vectors and self.spacy_model:
            raise ValueError("set vectors or spacy_model, and not both")
        return self


class FastMappingSettings(Settings):
    experience: Annotated[int, Field(ge=100)]
    shots: Annotated[list[PositiveInt], Field(min_length=1)]
    draws: PositiveInt
    share: Annotated[float, Field(gt=0, lt=1)]
    trusts: Annotated[list[PositiveFloat], Field(min_length=1)]
    freedoms: Annotated[list[PositiveFloat], Field(min_length=1)]
    recipe_steps: Annotated[list[PositiveInt], Field(min_length=1)]
    rehearsal_steps: PositiveInt
    synonyms: PositiveInt


class RuntimeSettings(Settings):
    """How a run is carried out. A run resumes across changes to these."""

    device: Literal["auto", "cpu", "cuda"]
    processes: PositiveInt | Literal["auto"]
    micro_batch: PositiveInt
    workers: NonNegativeInt
    compile: bool
    log_every: PositiveInt
    validate_every: PositiveInt
    checkpoint_every: PositiveInt


class Profile(Settings):
    name: Annotated[str, StringConstraints(pattern=r"^[^./\\][^/\\]*$")]  # it names folders
    seed: NonNegativeInt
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
        return self

    def changed(self, overrides: Mapping[str, Any]) -> "Profile":
        """This profile with nested or dotted overrides merged in."""
        return _validated(merge(self.model_dump(), overrides), f"profile {self.name}")

    def save(self, path: Path) -> None:
        """Write every setting, overrides included, as a profile that `load_profile` reads back."""
        with atomic(path) as scratch:
            settings = self.model_dump(mode="json")
            scratch.write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge nested mappings. The key `a.b` is short for `a: {b: …}`."""
    merged = dict(base)
    for dotted, value in overrides.items():
        key, _, rest = str(dotted).partition(".")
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
    settings = merge(_read_profile(path, ()), overrides or {})
    return _validated(settings, f"profile {profile}")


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
    settings.setdefault("name", path.stem)
    parent = settings.pop("extends", None)
    if parent is None:
        if missing := sorted(Profile.model_fields.keys() - settings.keys()):
            raise InputError(
                f"{path}: lacks {', '.join(missing)}. Start from a profile, as in `extends: demo`."
            )
        return merge({}, settings)
    return merge(_read_profile(_locate(str(parent), path.parent), (*descendants, path)), settings)


class _Loader(yaml.SafeLoader):
    """PyYAML would let a second `training:` silently replace the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for place, (key, _) in enumerate(node.value):
            if key.value in names[:place]:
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


def _validated(settings: Mapping[str, Any], source: str) -> Profile:
    try:
        return Profile.model_validate(settings)
    except ValidationError as error:
        raise InputError(f"{source}: {describe(error)}") from error
