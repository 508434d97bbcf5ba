"""What a profile's models train and are tested on, each part built on first use.

corpus → GOVA splits → tokens and frozen image features
"""

import copy
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from torch import Tensor

from octobert.baselines.detector import cache_for
from octobert.cache import file_hash
from octobert.data.benchmarks import matching_benchmark
from octobert.data.gova import Gova, curate
from octobert.data.readers.corpus import FLICKR, read_corpus, source_of
from octobert.data.records import Caption, Corpus, Picture, content_hash
from octobert.data.tokens import Example, Tokeniser, count_tokens
from octobert.data.words import check_spelling, tag_captions
from octobert.data.world import generate_world
from octobert.errors import InputError, NotRecorded, OctobertError
from octobert.features import FeatureCache
from octobert.hub import revision_of
from octobert.inspection import note_crowded
from octobert.models import locate_model
from octobert.pipeline.profiles import Profile, load_profile, map_leaves, without_folder
from octobert.settings import BLOBS, ModelSettings
from octobert.storage import PHOTOGRAPHS, RECORDED, fingerprint, runs_folder
from octobert.training.distributed import choose_device


class StudyData:
    """A profile with its data folder, and the folder `out` that receives everything it makes.

    With `recorded`, the profile whose outcomes come with the package needs no data. Such a study
    is not `live`: it can only read them.
    """

    def __init__(
        self,
        profile: str | Path = "demo",
        data: str | Path | None = None,
        out: str | Path | None = None,
        seed: int | None = None,
        overrides: Mapping[str, Any] | None = None,
        recorded: bool = False,
    ) -> None:
        self.profile = load_profile(profile, overrides)
        if seed is not None:
            self.profile = self.profile.changed({"seed": seed, "seeds": []})
        elif self.profile.seeds and self.profile.seed not in self.profile.seeds:
            self.profile = self.profile.changed({"seed": min(self.profile.seeds)})
        # papermill passes `-p out 2024` as a number.
        data, out = (None if path in (None, "") else str(path) for path in (data, out))
        name, generated = self.profile.name, self.profile.world is not None
        if generated and data:
            raise InputError(
                f"The {name} profile generates its scenes and reads no data folder. "
                f"For {data}, use the profile flickr-cpu, own or paper."
            )
        self.live = generated or bool(data)
        if not self.live:
            _check_recorded(self.profile, recorded)
        self.data = Path(data).expanduser().resolve() if data else None
        self.out = Path(out).expanduser().resolve() if out else runs_folder() / name
        self.cache = self.out / "cache"
        self.device = choose_device(self.profile.runtime.device)
        self._features: dict[object, FeatureCache | None] = {}

    def changed(self, overrides: Mapping[str, Any]) -> Self:
        """A copy that trains in another way. It shares the corpus, the tests and the features."""
        own = copy.copy(self)
        own.profile = self.profile.changed(overrides)
        return own

    def with_seed(self, seed: int) -> Self:
        return self.changed({"seed": seed})

    @property
    def other_seeds(self) -> list[int]:
        """Those whose results this study's tables pool with its own: the lowest seed's do."""
        first, *others = sorted(self.profile.seeds) or [self.profile.seed]
        return others if self.profile.seed == first else []

    @property
    def results(self) -> Path:
        """`out`, but for the later of several seeds. All share its models and its cache."""
        later = self.profile.seed > min(self.profile.seeds, default=self.profile.seed)
        return self.out / "seeds" / str(self.profile.seed) if later else self.out

    @property
    def outcomes(self) -> Path:
        return self.out / "outcomes" if self.live else RECORDED

    @property
    def figures(self) -> Path:
        return self.results / "figures"

    @property
    def report(self) -> Path:
        return self.results / "report" / "index.html"

    @property
    def source(self) -> str:
        return source_of(self.data) if self.live else FLICKR

    @cached_property
    def corpus(self) -> Corpus:
        if self.data is not None:
            return note_crowded(read_corpus(self.data), self.profile.model)
        if self.profile.world is None:
            raise NotRecorded("This needs the photographs, which are not recorded. Give --data.")
        with self._building("world"):
            return generate_world(self.profile.world, self.cache)

    @cached_property
    def captions(self) -> list[Caption]:
        """The tagged captions of the photographs that are present."""
        present = [caption for caption in self.corpus.captions if caption.picture.path]
        if not present:
            raise InputError(f"{self.data}: none of the annotated photographs is there")
        with self._building("tags"):
            return tag_captions(present, self.cache)

    @cached_property
    def gova(self) -> Gova:
        check_spelling(self.profile.gova, self.corpus.captions)
        frozen = matching_benchmark(self.profile.gova) if self.source == FLICKR else None
        if frozen:
            present = {picture.id for picture in self.corpus.pictures if picture.path}
            if not (missing := frozen.photographs() - present):
                return frozen.resolve(self.captions, str(self.data))
            print(
                f"{self.data} lacks {len(missing):,} photographs of {frozen.name}, such as "
                f"{min(missing)}. It gets its own tests, whose scores are not comparable.",
                file=sys.stderr,
            )
        return curate(self.captions, self.profile.gova)

    @cached_property
    def tokeniser(self) -> Tokeniser:
        return Tokeniser(self.profile.model)

    @cached_property
    def examples(self) -> list[Example]:
        return self.tokeniser.examples(self.gova.pretraining)

    @cached_property
    def token_counts(self) -> NDArray[np.int64]:
        return count_tokens(self.examples, len(self.tokeniser))

    @cached_property
    def vocabulary(self) -> Tensor:
        """The sorted token ids that the word head predicts. No test caption has a say in them."""
        if self.profile.model.vocabulary == "tokenizer":
            return torch.arange(len(self.tokeniser))
        gova = self.gova
        shots = self.tokeniser.examples([shot.caption for shot in gova.shots + gova.tuning_shots])
        words = [self.tokeniser.word_ids(word) for word in gova.seen + gova.unseen + gova.tuning]
        ids = [self.token_counts.nonzero()[0], *(shot.ids[1:-1] for shot in shots)]
        ids += map(np.array, words)
        return torch.from_numpy(np.unique(np.concatenate(ids)))

    @cached_property
    def features(self) -> FeatureCache | None:
        """Cached backbone features, if the profile sees every image at one fixed size."""
        return self.features_for(self.profile.model)

    def features_for(
        self, settings: ModelSettings, pictures: Iterable[Picture] | None = None
    ) -> FeatureCache | None:
        """What a model reads in place of pixels, if anything: ready for some pictures, or all."""
        eyes = settings.backbone, settings.image, settings.detector
        cache = self._features.setdefault(eyes, cache_for(self.cache, settings))
        if cache and settings.sees:
            wanted = [c.picture for c in self.captions] if pictures is None else pictures
            with self._building(cache.folder.name):
                cache.fill(wanted, self.device, self.profile.runtime.micro_batch)
        return cache

    @cached_property
    def data_key(self) -> str:
        """A name for the pre-training data."""
        captions = self.gova.pretraining
        pictures = dict.fromkeys(caption.picture for caption in captions)
        return fingerprint(
            [(caption.picture.id, caption.text, caption.phrases) for caption in captions],
            [content_hash(picture) for picture in pictures],
            self.vocabulary.tolist(),
        )

    @cached_property
    def corpus_key(self) -> str:
        """A name for every caption, box and photograph."""
        return fingerprint(
            [
                (p.id, p.split, p.width, p.height, p.path and content_hash(p))
                for p in self.corpus.pictures
            ],
            [(c.picture.id, c.text, c.phrases) for c in self.corpus.captions],
        )

    def key(self, sections: set[str] | None = None) -> str:
        """A name for the corpus and some sections of the profile: by default all that can change
        a result, but for the seed. Files and hub models count by their content.
        """
        left_out = {"name", "seed", "seeds", "runtime"}
        settings = self.profile.model_dump(
            include=sections, exclude=left_out, exclude_defaults=True
        )
        if settings.get("checkpoint"):
            settings["checkpoint"] = locate_model(settings["checkpoint"])
        return fingerprint(self.live and self.corpus_key, map_leaves(settings, _by_content))

    def revisions(self) -> dict[str, str | None]:
        """Each hub model that the profile names, with its commit if that is pinned."""
        own, rivals = self.profile.model, self.profile.baselines
        parts = own.backbone, own.text, rivals.language_model, self.profile.naming.backbone
        names = {part.name for part in parts} | {
            rivals.detector.name,
            rivals.producer,
            rivals.localiser,
        }
        return {
            map_leaves(n, without_folder): revision_of(n)
            for n in sorted(filter(None, names - {BLOBS}))
        }

    def profile_file(self) -> Path:
        """The settings in force, overrides included, as a file that another process can load."""
        path = self.cache / f"profile-{fingerprint(self.profile)}.yml"
        self.profile.save(path)
        return path

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """Hold `out` against a second command that would write the same tables."""
        lock = self._lock(self.out)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise OctobertError(
                f"{self.out}: another `reproduce` is writing there. Wait, or give another --out."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def _building(self, what: str) -> FileLock:
        """Processes that need the same thing take turns, and the later ones find the work done."""
        return self._lock(self.cache / "building", fingerprint(what))

    def _lock(self, folder: Path, name: str = ".lock") -> FileLock:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{self.out}: cannot write there ({error.strerror})") from error
        return FileLock(folder / name)


def _check_recorded(profile: Profile, allowed: bool) -> None:
    """Refuse a profile without data, unless it differs from the recorded one in analysis alone."""
    if not allowed or profile.name != PHOTOGRAPHS:
        raise InputError(
            f"The {profile.name} profile needs --data: Flickr30K Entities, or your corpus"
        )
    recorded = load_profile(PHOTOGRAPHS)
    free = {"seed", "seeds", "runtime", "predictors"}
    ours, theirs = (_dotted(own.model_dump(exclude=free)) for own in (profile, recorded))
    changed = sorted(name for name in ours | theirs if ours.get(name) != theirs.get(name))
    changed += [f"seed {s}" for s in profile.seeds or [profile.seed] if s not in recorded.seeds]
    if changed:
        raise InputError(
            f"The recorded runs of {PHOTOGRAPHS} did not have this setting: {', '.join(changed)}. "
            "Give --data, and they are trained anew."
        )


def _dotted(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, own in settings.items():
        flat |= _dotted(own, f"{prefix}{name}.") if isinstance(own, dict) else {prefix + name: own}
    return flat


def _by_content(setting: Any) -> Any:
    if isinstance(setting, Path) and setting.exists():
        return setting.name, file_hash(setting)
    named = isinstance(setting, str) and "/" in setting
    return revision_of(setting) or setting if named else setting
