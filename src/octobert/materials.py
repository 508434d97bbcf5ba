"""What a profile's models train and are tested on, each part built on first use.

corpus → GOVA splits → tokens and frozen image features
"""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray
from torch import Tensor

from octobert.config import load_profile
from octobert.data.corpus import read_corpus, source_of
from octobert.data.features import FeatureCache, content_hash
from octobert.data.gova import Gova, curate
from octobert.data.records import Caption, Corpus
from octobert.data.regions import RegionCache
from octobert.data.tagging import tag_captions
from octobert.data.tokens import Example, Tokeniser, count_tokens
from octobert.data.words import check_spelling
from octobert.data.world import generate_world
from octobert.errors import InputError
from octobert.inspection import note_crowded
from octobert.places import runs_folder
from octobert.settings import DetectorSettings, ModelSettings
from octobert.storage import fingerprint
from octobert.training.team import choose_device


class Materials:
    """A profile with its data folder, and the folder `out` that receives everything it makes."""

    def __init__(
        self,
        profile: str | Path = "demo",
        data: str | Path | None = None,
        out: str | Path | None = None,
        seed: int | None = None,
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        self.profile = load_profile(profile, overrides)
        if seed is not None:
            self.profile = self.profile.changed({"seed": seed})
        name, generated = self.profile.name, self.profile.world is not None
        if generated and data:
            raise InputError(
                f"The {name} profile generates its scenes and reads no data folder. "
                f"For {data}, use the profile flickr-cpu, own or paper."
            )
        if not generated and not data:
            raise InputError(f"The {name} profile needs --data: Flickr30K Entities, or your corpus")
        self.data = Path(data).expanduser().resolve() if data else None
        self.out = Path(out).expanduser().resolve() if out else runs_folder() / name
        self.cache, self.figures = self.out / "cache", self.out / "figures"
        self.report = self.out / "report" / "index.html"
        self.device = choose_device(self.profile.runtime.device)
        self._regions: dict[DetectorSettings, FeatureCache] = {}

    @property
    def source(self) -> str:
        return source_of(self.data)

    @cached_property
    def corpus(self) -> Corpus:
        if self.data is not None:
            return note_crowded(read_corpus(self.data), self.profile.model)
        assert self.profile.world is not None
        with self._building():
            return generate_world(self.profile.world, self.cache)

    @cached_property
    def captions(self) -> list[Caption]:
        """The tagged captions of the photographs that are present."""
        present = [caption for caption in self.corpus.captions if caption.picture.path]
        if not present:
            raise InputError(f"{self.data}: none of the annotated photographs is there")
        with self._building():
            return tag_captions(present, self.cache)

    @cached_property
    def gova(self) -> Gova:
        check_spelling(self.profile.gova, self.corpus.captions)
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
        if self.profile.model.image.square is None:
            return None
        return self._filled(FeatureCache(self.cache, self.profile.model))

    def features_for(self, settings: ModelSettings) -> FeatureCache | None:
        """What a model reads in place of pixels, if anything."""
        own = self.profile.model
        if settings.detector:
            if settings.detector not in self._regions:
                self._regions[settings.detector] = self._filled(
                    RegionCache(self.cache, settings, self.features)
                )
            return self._regions[settings.detector]
        same_eyes = (own.backbone, own.image) == (settings.backbone, settings.image)
        return self.features if same_eyes and settings.sees else None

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

    def profile_file(self) -> Path:
        """The settings in force, overrides included, as a file that another process can load."""
        path = self.cache / f"profile-{fingerprint(self.profile)}.yml"
        self.profile.save(path)
        return path

    def _filled(self, cache: FeatureCache) -> FeatureCache:
        pictures = [caption.picture for caption in self.captions]
        with self._building():
            cache.fill(pictures, self.device)
        return cache

    def _building(self) -> FileLock:
        """Processes that share `out` take turns, and the later ones find the work done."""
        try:
            self.cache.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{self.out}: cannot write there ({error.strerror})") from error
        return FileLock(self.cache / ".lock")
