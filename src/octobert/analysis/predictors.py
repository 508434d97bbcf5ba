"""The four predictors of section 4.3 that the training annotations alone decide."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from octobert.data.records import Box, Caption
from octobert.data.words import word_list, words_in

PREDICTORS = {
    "familiarity": "Familiarity",
    "concreteness": "Concreteness",
    "imageability": "Imageability",
    "unigram_log_ppl": "Unigram log PPL",
    "language_log_ppl": "Language model log PPL",
    "phrases": "Co-occurring phrases",
    "objects": "Co-occurring objects",
    "box_size": "Box size",
}


def corpus_predictors(captions: Sequence[Caption], words: Iterable[str]) -> pd.DataFrame:
    """One row per word. All but the first are means over the boxed phrases that contain it.

    `unigram_log_ppl` is −ln of its share of all running words. `phrases` counts the caption's boxed
    phrases, and `objects` the distinct boxes of all the image's captions. `box_size` is the summed
    area of the phrase's boxes as a share of the image, up to 1.
    """
    wanted = set(words)
    counts = Counter(word for caption in captions for word in word_list(caption.text))
    objects: dict[str, set[Box]] = defaultdict(set)
    for caption in captions:
        objects[caption.picture.id].update(box for p in caption.phrases for box in p.boxes)
    uses = [
        (word, len(caption.phrases), len(objects[caption.picture.id]), _area(phrase.boxes))
        for caption in captions
        for phrase in caption.phrases
        for word in words_in(caption.text[phrase.start : phrase.end]) & wanted
    ]
    table = pd.DataFrame(uses, columns=["word", "phrases", "objects", "box_size"])
    means = table.groupby("word").mean()
    means.insert(0, "unigram_log_ppl", [np.log(counts.total() / counts[w]) for w in means.index])
    return means.reindex(sorted(wanted))


def _area(boxes: Iterable[Box]) -> float:
    return min(sum((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in boxes), 1.0)
