"""Five ways to learn new words from a few examples, and the search for their hyperparameters.

- `recipe`: the paper's fine-tuning of all weights.
- `rehearsal`: the same, with old training captions mixed in.
- `rows`: fitting only the new words' output embeddings.
- `rows+text`: the same, starting from a guess that is based on the words' input embeddings.
- `rows+reader`: the same, with a language-model prior added. This is what `learn` does.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import compress, product
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from octobert.data.records import Caption, Cloze, Phrase
from octobert.experiments.few_shot_search import Hyperparameters, evenly_spaced
from octobert.few_shot.lessons import Lesson, first_pairs, first_shots, lesson_profile, take_lesson
from octobert.few_shot.rows import Method, usual_share, with_words
from octobert.few_shot.states import encode_masks, word_states
from octobert.inputs.pixels import WHOLE_IMAGE
from octobert.metrics.evaluation import answer_rows, as_asked, prediction_for, word_outcome
from octobert.metrics.predictions import Prediction
from octobert.metrics.scores import score
from octobert.model.additions.taught_words import teachable_head
from octobert.model.base import Model
from octobert.pipeline.experiment import experiment
from octobert.pipeline.few_shot_learner import FewShotLearner, teachable
from octobert.pipeline.study import Study
from octobert.training.loader import BatchLoader

Choice = Method | Hyperparameters


def rehearse(study: Study, model: Model, lesson: Lesson, words: Sequence[str]) -> Model:
    """Fine-tune on the new words, which are always masked, and on two old captions for each new."""
    dataset, before = study.dataset, study.profile.training
    profile = lesson_profile(study.profile, lesson)
    wanted, captions = re.compile(rf"\b({'|'.join(map(re.escape, words))})\b"), []
    for picture, text in lesson.pairs:
        # Masking finds a word by its phrase. No loss here reads the box that a phrase must have.
        phrases = [Phrase(*use.span(), (WHOLE_IMAGE,)) for use in wanted.finditer(text)]
        captions.append(Caption(picture, text, tuple(phrases)))
    always_masked = profile.changed({"training.mask_groundable": 1})
    kept = before.model_dump(include={"weights", "mask_other", "mask_patterns", "bucket_batches"})
    replay = profile.changed({"training": kept | {"batch_size": 2 * profile.training.batch_size}})

    # Pre-training only ever lowered the new words' logits, so they restart from the average word's.
    model, counts = model.clone(), torch.from_numpy(dataset.token_counts)
    head, ids = model.word_head, [i for word in words for i in dataset.tokeniser.word_ids(word)]
    trained = (counts[head.vocabulary.cpu()] > 0).to(model.device)
    untrained = head.row_of[[token for token in ids if counts[token] == 0]]
    with torch.no_grad():
        for parameter in (head.output.weight, head.output.bias):
            parameter[untrained] = parameter[trained].mean(dim=0)

    new = BatchLoader(dataset.tokeniser.examples(captions), always_masked, study.features)
    old = BatchLoader(dataset.examples, replay, study.features)
    return take_lesson(model, lesson, [new, old])


class EncodedExamples:
    """Test examples that a model has encoded once, for any copy with other output embeddings.

    Every such copy must know all the words in `taught`.
    """

    def __init__(
        self, study: Study, model: Model, tests: Sequence[Cloze], taught: Sequence[str] = ()
    ) -> None:
        self.tests = tests
        self.items = study.dataset.tokeniser.clozes(as_asked(tests, set(taught)))
        prior = teachable_head(model).experience.language_prior
        self.words = encode_masks(model, self.items, study.features, prior)

    @torch.no_grad()
    def log_probs(self, model: Model) -> Iterator[Tensor]:
        """Yield the (masks, vocabulary) log-probabilities of each example."""
        for first in range(0, len(self.words), 128):
            states = [word.states for word in self.words[first : first + 128]]
            logits = teachable_head(model).read_out(torch.cat(states).to(model.device)).cpu()
            yield from logits.log_softmax(dim=-1).split([len(each) for each in states])

    def evaluate(self, model: Model) -> list[Prediction]:
        rows = answer_rows(model, self.tests, self.items)
        answers = zip(self.tests, self.log_probs(model), rows, self.words, strict=True)
        return [
            prediction_for(test, *word_outcome(log_probs, row), word.boxes)
            for test, log_probs, row, word in answers
        ]


class FiveLearners:
    """Teaches some `words` to a variant by any of the five methods, and evaluates on `tests`."""

    def __init__(
        self,
        study: Study,
        variant: str,
        examples: Sequence[Cloze],
        words: Sequence[str],
        tests: Sequence[Cloze],
    ) -> None:
        self.study, self.examples, self.words, self.tests = study, examples, words, tests
        self.fine_tuner, self.model = FewShotLearner(study, variant), teachable(study, variant)
        self.encoded = EncodedExamples(study, self.model, tests, words)
        self.states = cache(lambda clozes: word_states(self.model, clozes, study.features))

    def after(self, learner: str, choice: Choice, shots: int, skip: int = 0) -> list[Prediction]:
        """Learn from `shots` examples of each word, after its first `skip`, and then predict."""
        if isinstance(choice, Method):
            taught = {
                word: self.states(tuple(first_shots(self.examples, word, shots, skip)))
                for word in self.words
            }
            return self.encoded.evaluate(with_words(self.model, taught, choice))
        pairs = first_pairs(self.examples, self.words, shots, skip)
        lesson = Lesson(pairs, choice.steps * len(self.words), choice.rate, choice.mask_rate)
        if learner == "recipe":
            return self.fine_tuner.after(lesson, self.tests)
        model = rehearse(self.study, self.fine_tuner.model, lesson, self.words)
        return self.study.test(model, self.tests)


def _candidates(study: Study) -> list[tuple[str, Choice]]:
    """List every learner with each of its possible hyperparameters."""
    few_shot, ours = study.profile.few_shot, study.profile.fast_mapping
    share = usual_share(len(study.gova.unseen))  # also for the tuning words, which are fewer

    def fine_tunings(steps: list[int], mask_rates: list[float]) -> list[Choice]:
        return [Hyperparameters(*choice) for choice in product(steps, few_shot.rates, mask_rates)]

    def methods(trusts: list[float], readings: list[float]) -> list[Choice]:
        return [Method(share, *choice) for choice in product(trusts, ours.freedoms, readings)]

    choices = {
        "recipe": fine_tunings(ours.recipe_steps, few_shot.mask_rates),
        "rehearsal": fine_tunings([ours.rehearsal_steps], [min(few_shot.mask_rates)]),
        "rows": methods([0], [0]),
        "rows+text": methods(ours.trusts, [0]),
        "rows+reader": methods(ours.trusts, ours.readings),
    }
    return [(learner, choice) for learner in choices for choice in choices[learner]]


@experiment("fast_mapping_tuning")
def search_fast_mapping(study: Study, variant: str) -> pd.DataFrame:
    """Choose each learner's hyperparameters by the log G-PPL of the tuning words.

    Rehearsal exists to keep the old words, so its choice also counts the seen words' log G-PPL.
    """
    gova, shots = study.gova, max(study.profile.fast_mapping.shots)
    seen = evenly_spaced(gova.validation, study.profile.few_shot.seen_sample)
    learners = FiveLearners(
        study, variant, gova.tuning_shots, gova.tuning, seen + gova.tuning_tests
    )
    rows = []
    for learner, choice in _candidates(study):
        is_method = isinstance(choice, Method)
        names = choice._fields if is_method else ("steps per word", "rate", "mask rate")
        described = ", ".join(map("{} {:.3g}".format, names, choice))
        row: dict[str, Any] = {"learner": learner, "settings": described}
        if gova.tuning_tests:
            predictions = learners.after(learner, choice, shots)
            row["tuning"] = score(predictions[len(seen) :])["log_g_ppl_all"]
            row["seen"] = score(predictions[: len(seen)])["log_g_ppl_all"]
        rows.append(row)

    trials = pd.DataFrame(rows, columns=["learner", "settings", "tuning", "seen"])
    by_learner = trials.groupby("learner")["learner"]
    if not gova.tuning_tests:  # with nothing to choose on, each takes its middle candidate
        return trials.assign(chosen=by_learner.cumcount() == by_learner.transform("size") // 2)
    loss = trials["tuning"] + trials["seen"].where(trials["learner"] == "rehearsal", 0)
    return trials.assign(chosen=trials.index.isin(loss.groupby(trials["learner"]).idxmin()))


def best_fast_mapping_choices(study: Study, variant: str) -> dict[str, Choice]:
    """Return the hyperparameters that the search chose for each learner."""
    return dict(compress(_candidates(study), search_fast_mapping(study, variant)["chosen"]))
