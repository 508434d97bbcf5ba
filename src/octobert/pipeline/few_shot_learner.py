"""Teaching a study's trained models: by the paper's few-shot fine-tuning, or by `learn`."""

from collections.abc import Sequence

import torch

from octobert.checkpoints.loading import save_model
from octobert.core.cache import CacheKey, cached
from octobert.core.code_hash import package_code
from octobert.core.plugins import plugin_code
from octobert.data.records import Cloze, clozes_key, content_hash
from octobert.few_shot.lessons import Lesson, lesson_profile, teach
from octobert.few_shot.states import replay_clozes, with_replay, word_states
from octobert.metrics.predictions import Prediction
from octobert.model.additions.taught_words import LanguagePrior
from octobert.model.base import Model
from octobert.pipeline.measurement import MEASURING_CODE
from octobert.pipeline.study import Study


class FewShotLearner:
    """A trained variant that starts every few-shot fine-tuning from its pre-trained weights.

    Args:
        study: A study with data. It trains the variant if need be.
        variant: The variant's name, such as `"octobert"`.
    """

    def __init__(self, study: Study, variant: str) -> None:
        self.study, self.model = study, study.model(variant)
        self._start = (
            str(study.run(variant).recipe),
            study.run(variant).weights,
            self.model.settings,
        )

    def taught(self, lesson: Lesson) -> Model:
        """Return a fine-tuned copy of the model, or with no examples, the model itself."""
        study = self.study
        return (
            teach(self.model, lesson, study.profile, study.features) if lesson.pairs else self.model
        )

    def after(self, lesson: Lesson, tests: Sequence[Cloze]) -> list[Prediction]:
        """Fine-tune, and predict some test examples. This is cached, so a long search resumes."""
        study, pairs = self.study, [(content_hash(picture), text) for picture, text in lesson.pairs]
        settings = pairs and lesson_profile(study.profile, lesson).training
        inputs = {"model": self._start, "pairs": pairs, "settings": settings}
        key = CacheKey(inputs | {"tests": clozes_key(tests)}, package_code(*MEASURING_CODE))
        stored = cached(
            study.cache / "predictions" / f"{key}.json",
            lambda: [*map(dict, study.test(self.taught(lesson), tests))],
        )
        return [Prediction(**fields) for fields in stored]


def teachable(study: Study, variant: str = "octobert") -> Model:
    """Load a trained variant with the replay states that `learn` needs. They join its file."""
    run, profile = study.run(variant), study.profile
    model, released = run.model(), profile.baselines.language_model
    # A trial of a few steps should not spend longer on this than it did on training.
    affordable = max(profile.training.last_step * profile.training.batch_size // 10, 100)
    clozes = replay_clozes(study.gova.pretraining, min(profile.fast_mapping.experience, affordable))
    prior = LanguagePrior(released.name, released.layers)
    inputs = {"weights": run.weights, "prior": prior, "examples": clozes_key(clozes)}
    key = CacheKey(inputs, package_code(*MEASURING_CODE) | plugin_code(profile.plugins))
    states = cached(
        study.cache / "replay" / f"{key}.npy",
        lambda: word_states(model, clozes, study.features, prior).half().numpy(),
    )
    counts = torch.from_numpy(study.dataset.token_counts)
    save_model(with_replay(model, prior, torch.from_numpy(states), counts), run.model_file)
    return model
