"""Few-shot experiments on one pre-trained model, each kept on disk as it finishes."""

from collections.abc import Sequence

from octobert.data.records import Cloze, content_hash
from octobert.few_shot.lessons import Lesson, lesson_profile, teach
from octobert.few_shot.rehearsal import rehearse
from octobert.metrics.predictions import Prediction
from octobert.model.base import Model
from octobert.pipeline.study import Study


class FewShotLearner:
    """A variant that takes every lesson afresh, from its weights after pre-training."""

    def __init__(self, study: Study, variant: str) -> None:
        self.study, self.variant = study, variant
        self._loaded: tuple[str, Model] | None = None

    @property
    def model(self) -> Model:
        if self._loaded is None or self._loaded[0] != self.study.model_key(self.variant):
            model = self.study.model(self.variant).to(self.study.device)
            self._loaded = self.study.model_key(self.variant), model
        return self._loaded[1]

    def after(
        self, lesson: Lesson, tests: Sequence[Cloze], told: Sequence[str] = ()
    ) -> list[Prediction]:
        """Its predictions after a lesson. One with no pairs teaches nothing.

        If it is `told` the new words, it takes the lesson as `rehearse` gives it.
        """
        return self.study.remembered(
            self.key(lesson, told), tests, lambda: self.study.test(self.taught(lesson, told), tests)
        )

    def taught(self, lesson: Lesson, told: Sequence[str] = ()) -> Model:
        if not lesson.pairs:
            return self.model
        if told:
            return rehearse(self.model, lesson, told, self.study)
        return teach(self.model, lesson, self.study.profile, self.study.features)

    def key(self, lesson: Lesson, told: Sequence[str] = ()) -> list[object]:
        """All that `taught` depends on."""
        key: list[object] = [self.study.model_key(self.variant)]
        if lesson.pairs:
            pairs = [(content_hash(picture), text) for picture, text in lesson.pairs]
            settings = lesson_profile(self.study.profile, lesson).training
            key += [pairs, settings.model_dump(exclude_defaults=True), *told]
        return key
