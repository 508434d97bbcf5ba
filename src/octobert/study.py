"""The stages of one profile, each built on first use and reused while its inputs stay the same.

corpus → GOVA splits → frozen image features → training runs → predictions
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray
from torch import Tensor

from octobert.config import ROOT, Profile, load_profile
from octobert.data.features import FeatureCache, content_hash
from octobert.data.flickr import read_flickr
from octobert.data.gova import Gova, curate
from octobert.data.records import Caption, Cloze, Corpus
from octobert.data.tagging import tag_captions
from octobert.data.tokens import Example, Tokeniser, count_tokens
from octobert.data.words import check_spelling
from octobert.data.world import generate_world
from octobert.errors import InputError, TrainingError
from octobert.evaluation.cloze import take_tests
from octobert.evaluation.controls import unigram_guess, whole_image_box, wrong_pictures
from octobert.evaluation.predictions import Prediction, write_predictions
from octobert.evaluation.scoring import score
from octobert.model.loading import load_model
from octobert.model.octobert import OctoBERT
from octobert.storage import fingerprint
from octobert.training.launcher import launch
from octobert.training.runs import Run
from octobert.training.team import choose_device, count_processes, under_torchrun
from octobert.training.trainer import train

WATCHED = ("hr@1", "log_ppl", "iou_all", "g_hr@1_all", "log_g_ppl_all")  # during training


class Study:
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
                f"For {data}, use the profile flickr-cpu or paper."
            )
        if not generated and not data:
            raise InputError(f"The {name} profile needs --data, a Flickr30K Entities folder")
        self.data = Path(data).expanduser().resolve() if data else None
        self.out = Path(out).expanduser().resolve() if out else ROOT / "runs" / name
        self.cache, self.figures = self.out / "cache", self.out / "figures"
        self.device = choose_device(self.profile.runtime.device)

    @cached_property
    def corpus(self) -> Corpus:
        if self.data is not None:
            return read_flickr(self.data)
        assert self.profile.world is not None
        with self._building():
            return generate_world(self.profile.world, self.cache)

    @cached_property
    def captions(self) -> list[Caption]:
        """The tagged captions of the photographs that are present."""
        present = [caption for caption in self.corpus.captions if caption.picture.path]
        if not present:
            raise InputError(f"{self.data}: flickr30k-images/ holds no annotated photograph")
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
        shots = self.tokeniser.examples([shot.caption for shot in self.gova.shots])
        words = [self.tokeniser.word_ids(word) for word in self.gova.seen + self.gova.unseen]
        ids = [self.token_counts.nonzero()[0], *(shot.ids[1:-1] for shot in shots), *words]
        return torch.from_numpy(np.unique(np.concatenate(ids)))

    @cached_property
    def features(self) -> FeatureCache | None:
        """Cached backbone features, if the profile sees every image at one fixed size."""
        if self.profile.model.image.square is None:
            return None
        features = FeatureCache(self.cache, self.profile.model)
        pictures = [caption.picture for caption in self.captions]
        with self._building():
            features.fill(pictures, self.device)
        return features

    def run(self, variant: str = "octobert") -> Run:
        """Where a variant trains. Other settings or data give another folder."""
        return Run(self.out / "models" / f"{variant}-{self._key(self.profile.variant(variant))}")

    def train(self, variant: str = "octobert") -> Run:
        """Pre-train a variant, resume it, or find it finished."""
        profile, run = self.profile.variant(variant), self.run(variant)
        if run.finished:
            return run
        features = self.features
        processes = count_processes(profile.runtime)
        if processes > 1 and not under_torchrun():
            arguments = [f"--profile={self.profile_file()}", f"--variant={variant}"]
            arguments += [f"--data={self.data}"] if self.data else []
            launch(["train", f"--out={self.out}", *arguments], processes)
            if not run.finished:
                raise TrainingError("Training stopped early, for the reason that it printed above")
        else:
            key = self._key(profile)
            train(run, key, profile, self.examples, self.vocabulary, features, self._validate)
        return run

    def model(self) -> OctoBERT:
        """The model to test: the profile's `checkpoint` if it names one, or else our own."""
        source = self.profile.checkpoint
        return load_model(source) if source else self.train().model()

    def test(
        self, model: OctoBERT, tests: Sequence[Cloze], wrong: bool = False
    ) -> list[Prediction]:
        """A model's predictions. With `wrong`, it is shown another test's picture."""
        own, theirs = self.profile.model, model.settings
        same_eyes = (own.backbone, own.image) == (theirs.backbone, theirs.image)
        return take_tests(
            model.to(self.device),
            tests,
            self.features if same_eyes else None,
            wrong_pictures(tests) if wrong else None,
            self.profile.runtime.micro_batch,
        )

    def controls(self, model: OctoBERT, tests: Sequence[Cloze]) -> dict[str, list[Prediction]]:
        """The predictions that stand beside a model's own."""
        vocabulary = model.word_head.vocabulary.cpu()
        return {
            "wrong-image": self.test(model, tests, wrong=True),
            "whole-image-box": whole_image_box(tests),
            "unigram-guess": unigram_guess(tests, self.tokeniser, self.token_counts, vocabulary),
        }

    def save_predictions(self, predictions: Sequence[Prediction], name: str) -> Path:
        path = self.out / "predictions" / f"{name}.jsonl"
        write_predictions(predictions, path)
        return path

    def profile_file(self) -> Path:
        """The settings in force, overrides included, as a file that another process can load."""
        path = self.cache / f"profile-{fingerprint(self.profile)}.yml"
        self.profile.save(path)
        return path

    def _validate(self, model: OctoBERT) -> dict[str, float]:
        scores = score(self.test(model, self.gova.validation))
        return {name: scores[name] for name in WATCHED}

    def _building(self) -> FileLock:
        """Processes that share `out` take turns, and the later ones find the work done."""
        try:
            self.cache.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{self.out}: cannot write there ({error.strerror})") from error
        return FileLock(self.cache / ".lock")

    @cached_property
    def _data_key(self) -> str:
        captions = self.gova.pretraining
        pictures = dict.fromkeys(caption.picture for caption in captions)
        return fingerprint(
            [(caption.picture.id, caption.text, caption.phrases) for caption in captions],
            [content_hash(picture) for picture in pictures],
            self.vocabulary.tolist(),
        )

    def _key(self, profile: Profile) -> str:
        return fingerprint(profile.seed, profile.model, profile.training, self._data_key)
