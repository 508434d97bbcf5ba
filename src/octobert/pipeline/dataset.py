"""What a profile's models train and are tested on: corpus → GOVA splits → tokens and features."""

import sys
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octobert.baselines.detector import cache_for
from octobert.core.devices import choose_device
from octobert.core.errors import InputError, NotRecorded
from octobert.core.precision import feature_precision
from octobert.core.settings import ModelSettings, Profile
from octobert.core.storage import fingerprint, lock
from octobert.data.benchmarks import matching_benchmark
from octobert.data.gova import Gova, curate
from octobert.data.readers.corpus import is_flickr, note_crowded, read_corpus
from octobert.data.records import Caption, Corpus, Picture, content_hash
from octobert.data.words import check_spelling, tag_captions
from octobert.data.world import generate_world
from octobert.inputs.feature_cache import FeatureCache
from octobert.inputs.tokens import Example, Tokeniser, count_tokens


class Dataset:
    """Each part is built on first use. Processes that need the same one take turns."""

    def __init__(self, profile: Profile, folder: Path | None, cache: Path) -> None:
        self.profile, self.folder, self.cache = profile, folder, cache
        self._features: dict[object, FeatureCache | None] = {}

    @cached_property
    def corpus(self) -> Corpus:
        if self.folder:
            return note_crowded(read_corpus(self.folder), self.profile.model)
        if self.profile.world is None:
            raise NotRecorded("This needs the photographs, which we cannot ship. Give --data.")
        with lock(self.cache / "locks" / "world"):
            return generate_world(self.profile.world, self.cache)

    @cached_property
    def captions(self) -> list[Caption]:
        """The tagged captions of the photographs that are present."""
        if not (present := [caption for caption in self.corpus.captions if caption.picture.path]):
            raise InputError(f"{self.folder}: none of the annotated photographs is there")
        with lock(self.cache / "locks" / "tags"):
            return tag_captions(present, self.cache)

    @cached_property
    def gova(self) -> Gova:
        """The splits: those of a frozen benchmark, if these settings and photographs have one."""
        settings = self.profile.gova
        check_spelling(settings, self.corpus.captions)
        if self.folder and is_flickr(self.folder) and (frozen := matching_benchmark(settings)):
            present = {picture.id for picture in self.corpus.pictures if picture.path}
            if not (missing := frozen.photographs() - present):
                return frozen.resolve(self.captions, str(self.folder))
            print(
                f"{self.folder} lacks {len(missing):,} photographs of {frozen.name}, such as "
                f"{min(missing)}. It gets its own tests, whose scores are not comparable.",
                file=sys.stderr,
            )
        return curate(self.captions, settings)

    @cached_property
    def tokeniser(self) -> Tokeniser:
        return Tokeniser(self.profile.model)

    @cached_property
    def examples(self) -> list[Example]:
        """The pre-training captions, as tokens."""
        return self.tokeniser.examples(self.gova.pretraining)

    @cached_property
    def token_counts(self) -> NDArray[np.int64]:
        return count_tokens(self.examples, len(self.tokeniser))

    @cached_property
    def vocabulary(self) -> Tensor:
        """The sorted token ids that a model can predict. No test caption affects them."""
        gova, tokeniser = self.gova, self.tokeniser
        if self.profile.model.vocabulary == "tokenizer":
            return torch.arange(len(tokeniser))
        shots = tokeniser.examples([shot.caption for shot in gova.shots + gova.tuning_shots])
        ids = [self.token_counts.nonzero()[0], *(shot.ids[1:-1] for shot in shots)]
        ids += [np.array(tokeniser.word_ids(w)) for w in gova.seen + gova.unseen + gova.tuning]
        return torch.from_numpy(np.unique(np.concatenate(ids)))

    def features(self, model: ModelSettings, pictures: Iterable[Picture]) -> FeatureCache | None:
        """Return the cache that a model reads in place of pixels, filled for some pictures."""
        encoder, runtime = (model.backbone, model.image, model.detector), self.profile.runtime
        device = choose_device(runtime.device)
        precision = feature_precision(self.profile.training.precision, device)
        cache = self._features.setdefault(encoder, cache_for(self.cache, model, precision))
        if cache and model.sees:
            with lock(self.cache / "locks" / cache.folder.name):
                cache.fill(pictures, device, runtime.micro_batch)
        return cache

    @cached_property
    def pretraining_hash(self) -> str:
        captions = self.gova.pretraining
        return fingerprint(
            [(caption.picture.id, caption.text, caption.phrases) for caption in captions],
            [content_hash(picture) for picture in dict.fromkeys(c.picture for c in captions)],
            self.vocabulary.tolist(),
        )

    @cached_property
    def corpus_hash(self) -> str:
        pictures, captions = self.corpus.pictures, self.corpus.captions
        return fingerprint(
            [(p.id, p.split, p.width, p.height, p.path and content_hash(p)) for p in pictures],
            [(caption.picture.id, caption.text, caption.phrases) for caption in captions],
        )
