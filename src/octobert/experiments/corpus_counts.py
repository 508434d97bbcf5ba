"""Counts of the corpus: the size of each GOVA split, and the properties of single words."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from octobert.data.records import Box, Caption
from octobert.data.words import clozes_of, word_list, words_in
from octobert.pipeline.experiment import experiment
from octobert.pipeline.study import Study


@experiment("splits")
def count_splits(study: Study, _: str) -> pd.DataFrame:
    """Count the `items` and `images` of each word in each split. A row with no word is a total."""
    gova = study.gova
    splits = {
        "unseen words' shots": gova.shots,
        "seen tests": gova.seen_tests,
        "unseen tests": gova.unseen_tests,
        "validation": gova.validation,
        "analysis": gova.analysis,
        "tuning words' shots": gova.tuning_shots,
        "tuning tests": gova.tuning_tests,
        "groundable": [test for caption in study.captions for test in clozes_of(caption)],
    }
    rows: list[tuple[str, str | None, str | None]] = []
    rows += [("pre-training", None, caption.picture.id) for caption in gova.pretraining]
    for split, tests in splits.items():
        rows += [(split, word, test.picture.id) for test in tests for word in (None, test.word)]
    rows += [("seen words", word, None) for word in gova.seen]
    rows += [("unseen words", word, None) for word in gova.unseen]

    items = pd.DataFrame(rows, columns=["split", "word", "image"])
    groups = items.groupby(["split", "word"], sort=False, dropna=False)["image"]
    table = groups.agg(items="count", images="nunique").reset_index()
    tokens = table["word"].map(study.dataset.tokeniser.word_ids, "ignore").map(len, "ignore")
    return table.assign(tokens=tokens.astype("Int64"))


def corpus_predictors(captions: Sequence[Caption], words: Iterable[str]) -> pd.DataFrame:
    """Compute four of the predictors of the paper's Figure 7, with a row for each word.

    `unigram_log_ppl` counts all running words. The other three are means over the phrases that
    contain the word and have a box: the number of such `phrases` in the caption, the number of
    `objects` in the image, and the `box_size` as a fraction of the image.
    """
    wanted = set(words)
    counts = Counter(word for caption in captions for word in word_list(caption.text))
    objects: dict[str, set[Box]] = defaultdict(set)
    for caption in captions:
        objects[caption.picture.id].update(box for p in caption.phrases for box in p.boxes)

    uses = []
    for caption in captions:
        for phrase in caption.phrases:
            area = min(sum((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in phrase.boxes), 1.0)
            for word in words_in(caption.text[phrase.start : phrase.end]) & wanted:
                uses.append((word, len(caption.phrases), len(objects[caption.picture.id]), area))
    means = pd.DataFrame(uses, columns=["word", "phrases", "objects", "box_size"])
    means = means.groupby("word").mean()
    means.insert(0, "unigram_log_ppl", [np.log(counts.total() / counts[w]) for w in means.index])
    return means.reindex(sorted(wanted))
