"""What the analyses need to know of the corpus and the models: identifiers and counts alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from octobert.data.records import Box, Caption, Cloze
from octobert.data.words import clozes_of, word_list, words_in
from octobert.experiments.acquisition import tracked_tests
from octobert.experiments.answers import splits_of
from octobert.pipeline.study import Study


def _tag(test: Cloze) -> str | None:
    return next((word.tag for word in test.caption.words or () if word.start == test.start), None)


def tests(study: Study, _: str) -> pd.DataFrame:
    """The tests that other tables refer to by `split` and number."""
    rows = [
        (split, number, test.id, test.word, test.picture.id, _tag(test))
        for split, own in splits_of(study).items()
        for number, test in enumerate(own)
    ]
    table = pd.DataFrame(rows, columns=["split", "test", "id", "word", "image", "word_class"])
    return table.assign(word_class=np.where(table["word_class"] == "ADJ", "modifier", "noun"))


def splits(study: Study, _: str) -> pd.DataFrame:
    """The `items` and `images` of each split's words. A row with no word is the whole split's."""
    gova = study.gova
    parts = {
        "unseen words' shots": gova.shots,
        "seen tests": gova.seen_tests,
        "unseen tests": gova.unseen_tests,
        "validation": gova.validation,
        "analysis": gova.analysis,
        "tuning words' shots": gova.tuning_shots,
        "tuning tests": gova.tuning_tests,
        "groundable": [test for caption in study.captions for test in clozes_of(caption)],
    }
    rows = [("pre-training", None, caption.picture.id) for caption in gova.pretraining]
    rows += [
        (split, word, test.picture.id)  # type: ignore[misc]
        for split, own in parts.items()
        for test in own
        for word in (None, test.word)
    ]
    rows += [("seen words", word, None) for word in gova.seen]  # type: ignore[misc]
    rows += [("unseen words", word, None) for word in gova.unseen]  # type: ignore[misc]
    items = pd.DataFrame(rows, columns=["split", "word", "image"])
    groups = items.groupby(["split", "word"], sort=False, dropna=False)["image"]
    table = groups.agg(items="count", images="nunique").reset_index()
    tokens = table["word"].map(lambda word: len(study.tokeniser.word_ids(word)), "ignore")
    return table.assign(tokens=tokens.astype("Int64"))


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


def predictors(study: Study, _: str) -> pd.DataFrame:
    """Those of Figure 7. For the authors' models they come from all the training `captions`."""
    gova, every = study.gova, [c for c in study.corpus.captions if c.picture.split == "train"]
    tables = {
        "pre-training": corpus_predictors(gova.pretraining, (t.word for t in gova.analysis)),
        "all": corpus_predictors(every, gova.seen),
    }
    return pd.concat(tables, names=["captions", "word"]).reset_index()


def _word_class(word: str, usual: str) -> str:
    """What is then left as `other` is mostly verbs."""
    return "function" if usual == "other" and word in ENGLISH_STOP_WORDS else usual


def tracked_words(study: Study, _: str) -> pd.DataFrame:
    """Each tracked word's class, its unigram surprisal, and the mean length of its captions."""
    tags, lengths = defaultdict(list), defaultdict(list)
    for test in tracked_tests(study):
        tags[test.word].append({"NOUN": "noun", "ADJ": "adjective"}.get(_tag(test) or "", "other"))
    for caption in study.gova.pretraining:
        for word in set(own := word_list(caption.text)) & tags.keys():
            lengths[word].append(len(own))
    counts = study.token_counts
    return pd.DataFrame(
        {
            "word": word,
            "word_class": _word_class(word, max(own, key=own.count)),
            "unigram_log_ppl": np.log(counts.sum() / counts[study.tokeniser.word_ids(word)[0]]),
            "caption_length": np.mean(lengths[word]),
            "vocabulary": len(study.vocabulary),
        }
        for word, own in tags.items()
    )
