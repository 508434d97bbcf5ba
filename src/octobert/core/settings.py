"""A profile and its sections, typed and validated. `params/paper.yml` explains each setting."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from unicodedata import normalize

import numpy as np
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
    model_validator,
)

from octobert.core.storage import validated, write_text

Share = Annotated[float, Field(ge=0, le=1)]
Word = Annotated[
    str,
    StringConstraints(strip_whitespace=True, to_lower=True, min_length=1),
    AfterValidator(lambda word: normalize("NFC", word)),
]
Stage = Annotated[float, Field(gt=0, le=1)]  # a fraction of the training steps
File = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
VariantName = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][\w-]{0,39}$")]
BoxRule = Literal["paper", "suppressed", "merged", "voted"]
BLOBS = "blobs"  # the built-in detector
ARCHITECTURES = ("octobert", "fusion", "text", "regions", "language")
REGISTERED: dict[str, type] = {}  # users' own model classes


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class WorldSettings(Settings):
    scenes: Annotated[int, Field(ge=20)]
    captions_per_scene: PositiveInt
    size: Annotated[int, Field(ge=64, le=1024)]
    seed: Seed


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
    seed: Seed


class BackboneSettings(Settings):
    name: str
    pretrained: bool
    stage: int
    normalise: bool
    colour_bins: Literal[0, 2, 3, 4, 5, 6]
    imagenet_statistics: bool = False
    earlier_layer: PositiveInt | None = None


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

    @property
    def cacheable(self) -> bool:
        """Whether its states never change, and cost more to compute than to read."""
        return self.frozen and self.pretrained and self.layers > 0


class DetectorSettings(Settings):
    name: str
    size: PositiveInt
    regions: PositiveInt


class ModelSettings(Settings):
    architecture: str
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
    box_rule: BoxRule = "paper"
    fine_grid: bool = False
    proposal_layers: NonNegativeInt = 0
    absence: bool = False
    min_presence: Share = 0.4
    position_head: Literal["linear", "pointer"] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.architecture not in (*ARCHITECTURES, *REGISTERED):
            raise ValueError(
                f"architecture {self.architecture!r} is none of {', '.join(ARCHITECTURES)}, and "
                "no class of that name was given to register_model"
            )
        if (self.architecture == "regions") != (self.detector is not None):
            raise ValueError("the architecture `regions` needs a detector, and no other takes one")
        if self.width % self.heads or self.width % 4:
            raise ValueError(f"width ({self.width}) must be a multiple of 4 and of heads")
        if self.fine_grid and not self.anchored:
            raise ValueError("fine_grid needs anchored queries")
        if self.proposal_layers and (self.fine_grid or not self.anchored):
            raise ValueError("proposal_layers needs anchored queries, and replaces fine_grid")
        if self.box_rule == "voted" and not self.proposal_layers:
            raise ValueError("the box_rule `voted` needs proposal_layers")
        if self.absence and not self.image.square:
            raise ValueError("absence is trained on cached features, so it needs image.square")
        return self

    @property
    def head(self) -> str:
        return self.position_head or ("pointer" if self.anchored else "linear")

    @property
    def sees(self) -> bool:
        return self.architecture not in ("text", "language")


class LossWeights(Settings):
    mlm: NonNegativeFloat
    l1: NonNegativeFloat
    giou: NonNegativeFloat
    position: NonNegativeFloat
    contrastive: NonNegativeFloat
    cover: NonNegativeFloat = 1
    proposals: NonNegativeFloat = 2
    presence: NonNegativeFloat = 2


class Augmentation(Settings):
    short_sides: Annotated[list[PositiveInt], Field(min_length=1)]
    crop: Share
    mirror: Share
    shift: NonNegativeInt
    channel_dropout: Annotated[float, Field(ge=0, lt=1)]


class TrainingSettings(Settings):
    steps: PositiveInt
    stop: Stage
    rounds: Annotated[int, Field(ge=1, le=12)] = 1
    grounded: tuple[Share, Share] = (0, 1)
    snapshots: list[Stage]
    batch_size: PositiveInt
    captions_per_image: PositiveInt
    bucket_batches: NonNegativeInt
    augmentation: Augmentation
    mask_groundable: Share
    mask_other: Share
    mask_patterns: Annotated[int, Field(ge=1, le=100)] | None = None
    no_picture: Share = 0.05
    bare_phrases: Share = 0.2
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

    @property
    def round_ends(self) -> list[int]:
        """The last step of each learning-rate cycle. A cycle is as long as all before it."""
        return sorted({self.step_at(0.5**halvings) for halvings in range(self.rounds)})

    def at(self, step: int) -> Self:
        """Return the settings of a step that counts from 0. Outside `grounded` they are w/o G's."""
        first, last = (round(share * self.steps) for share in self.grounded)
        if first <= step < last:
            return self
        weights = self.weights.model_copy(update={"position": 0, "contrastive": 0})
        return self.model_copy(update={"weights": weights})


class ExperimentSettings(Settings):
    short: Stage
    fine_tune_steps: PositiveInt
    fine_tune_rounds: Annotated[int, Field(ge=1, le=12)] = 1
    fine_tune_rate: PositiveFloat | None = None
    fine_tune_shares: Annotated[list[Stage], Field(min_length=1)] = [0.015, 0.05]
    without_init_layers: NonNegativeInt | None = None
    shorter: Annotated[list[Stage], Field(min_length=1)] = [0.1]
    first_steps: Stage | None = None
    warmup_check: Stage = 0.1
    onset_schedule: Stage = 0.1
    onsets: list[Annotated[float, Field(gt=0, lt=1)]] = [0.25, 0.5, 0.75, 0.9]
    acquisition_steps: Annotated[int, Field(ge=1, le=100)] = 16
    acquisition_tests: PositiveInt = 10


class VariantSettings(Settings):
    """A model to compare. `params/variants.yml` has the built-in ones, and explains each field."""

    changes: dict[Literal["model", "training", "runtime", "seed"], Any] = {}
    label: str | None = None
    colour: Annotated[str, StringConstraints(pattern=r"^#[0-9A-Fa-f]{6}$")] | None = None
    parent: str | None = None
    one_seed: bool = False
    probed: bool = False


class LanguageModelSettings(Settings):
    name: str
    layers: PositiveInt
    trained_layers: PositiveInt | None
    steps: PositiveInt
    rounds: Annotated[int, Field(ge=1, le=12)] = 1
    batch_size: PositiveInt
    rate: PositiveFloat


class BaselineSettings(Settings):
    language_model: LanguageModelSettings
    detector: DetectorSettings
    producer: str | list[str] | None
    localiser: str | None
    outside: list[File]

    @property
    def producers(self) -> list[str]:
        return [self.producer] if isinstance(self.producer, str) else self.producer or []

    @model_validator(mode="after")
    def _named_apart(self) -> Self:
        if len({path.stem for path in self.outside}) < len(self.outside):
            raise ValueError("each file of `outside` names a row, so their names must differ")
        return self


class FewShotSettings(Settings):
    shots: Annotated[list[PositiveInt], Field(min_length=1)]
    steps_per_word: PositiveInt
    one_class_steps: Annotated[list[PositiveInt], Field(min_length=1)] | None = None
    batch_size: PositiveInt
    rates: Annotated[list[PositiveFloat], Field(min_length=1)]
    mask_rates: Annotated[list[Stage], Field(min_length=1)]
    seen_sample: PositiveInt


class PredictorSettings(Settings):
    ratings: File | None
    mrc: File | None = None
    authors: File | None
    wordbank: File | None = None
    concreteness: File | None = None
    adult_ages: File | None = None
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
    trusts: Annotated[list[PositiveFloat], Field(min_length=1)]
    freedoms: Annotated[list[PositiveFloat], Field(min_length=1)]
    readings: Annotated[list[PositiveFloat], Field(min_length=1)]
    recipe_steps: Annotated[list[PositiveInt], Field(min_length=1)]
    rehearsal_steps: PositiveInt
    synonyms: PositiveInt


class RuntimeSettings(Settings):
    """How a run is carried out. A run resumes across changes to these."""

    device: Literal["auto", "cpu", "cuda"]
    processes: PositiveInt | Literal["auto"]
    jobs: PositiveInt = 1
    micro_batch: PositiveInt
    workers: NonNegativeInt
    compile: bool
    log_every: PositiveInt
    validate_every: PositiveInt
    checkpoint_every: PositiveInt
    reuse_old: bool = False
    wait_for_others: bool = False
    measure_only: list[tuple[str, str, int]] = []


class Profile(Settings):
    name: Annotated[str, StringConstraints(pattern=r"^[^./\\][^/\\]*$")]  # it names folders
    seed: Seed
    seeds: Annotated[list[Seed], Field(max_length=100)] = []
    plugins: list[File] = []
    variants: dict[VariantName, VariantSettings] = {}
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
    def _consistent(self) -> Self:
        if len(self.few_shot.rates) * len(self.few_shot.mask_rates) > 1 and not self.gova.tuning:
            raise ValueError("choosing among few_shot.rates or mask_rates needs gova.tuning words")
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds: each may be given once")
        return self

    @property
    def short_step(self) -> int:
        """The step at which the ablations and our reimplemented baselines stop."""
        return self.training.step_at(self.experiments.short)

    @property
    def tracked_steps(self) -> list[int]:
        """The log-spaced steps at which single words are tested."""
        steps = np.geomspace(self.short_step, 1, self.experiments.acquisition_steps)
        return sorted({round(step) for step in steps})

    def changed(self, overrides: Mapping[str, Any]) -> "Profile":
        """Return this profile with nested or dotted overrides merged in."""
        return validated(Profile, merge(self.model_dump(), overrides), f"profile {self.name}")

    def save(self, path: str | Path) -> None:
        """Write every setting, overrides included, as a profile that `load_profile` reads back."""
        write_text(path, yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False))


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
