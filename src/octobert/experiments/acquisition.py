"""How each word's scores change over pre-training."""

import random
import re
from collections import defaultdict

import pandas as pd

from octobert.cache import cached
from octobert.data.records import Cloze, clozes_key
from octobert.data.words import clozes_of
from octobert.metrics.evaluation import answer, answer_rows, word_outcome
from octobert.metrics.scores import iou_all
from octobert.pipeline.study import Study
from octobert.pipeline.variants import acquisition_steps
from octobert.storage import fingerprint

MIN_MET = 10  # uses in pre-training


def tracked_tests(study: Study) -> list[Cloze]:
    """The same number of uses of each word that is one token, each on an image never trained on.

    Any word may take part. A use has boxes if it is a noun or an adjective of a boxed phrase.
    """
    trained = {caption.picture.id for caption in study.gova.pretraining}
    uses: dict[str, dict[str, Cloze]] = defaultdict(dict)
    for caption in study.captions:
        if caption.picture.id not in trained:
            boxes = {cloze.start: cloze.boxes for cloze in clozes_of(caption)}
            for found in re.finditer(r"(?<= )[a-z]+(?= |$)", caption.text):
                cloze = Cloze(caption, *found.span(), boxes.get(found.start(), ()))
                uses[found[0]].setdefault(caption.picture.id, cloze)
    count, tests = study.profile.experiments.acquisition_tests, []
    for word, own in sorted(uses.items()):
        ids = study.tokeniser.word_ids(word)
        if len(own) >= count and len(ids) == 1 and study.token_counts[ids[0]] >= MIN_MET:
            tests += random.Random(word).sample(list(own.values()), count)
    return tests


def acquisition(study: Study, variant: str) -> pd.DataFrame:
    """Each word's mean surprisal (`log_ppl`) and All-IoU at log-spaced steps."""
    tests, tables = tracked_tests(study), []
    items, shown = study.tokeniser.clozes(tests), [test.picture for test in tests]

    def measure(step: int) -> list[tuple[str, float, float | None]]:
        model = study.model(variant, step).to(study.device)
        rows, features = answer_rows(model, tests, items), study.features_for(model.settings, shown)
        points, results = variant == "octobert", []
        for i, log_probs, boxes in answer(
            model, items, shown, features, study.profile.runtime.micro_batch
        ):
            overlap = iou_all(tests[i].boxes, boxes or []) if points and tests[i].boxes else None
            results.append((tests[i].word, -word_outcome(log_probs, rows[i])[1], overlap))
        return results

    study.train(variant, until=study.short_step)
    for step in acquisition_steps(study.profile):
        key = fingerprint(study.model_key(variant, step), clozes_key(tests))
        own = cached(study.cache / "acquisition" / f"{key}.json", lambda step=step: measure(step))  # type: ignore[misc]
        words = pd.DataFrame(own, columns=["word", "log_ppl", "iou_all"]).astype({"iou_all": float})
        means = words.groupby("word").agg(
            n=("log_ppl", "size"),
            log_ppl=("log_ppl", "mean"),
            boxed=("iou_all", "count"),
            iou_all=("iou_all", "mean"),
        )
        tables.append(means.reset_index().assign(step=step))
    return pd.concat(tables)
