"""Load the frozen GOVA benchmarks, which are lists of ids into Flickr30K Entities."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Literal

from octobert.core.errors import InputError
from octobert.core.settings import GovaSettings, Settings
from octobert.core.storage import ROOT, fingerprint, read_json
from octobert.data.gova import Gova, HoldOut
from octobert.data.readers.flickr import read_flickr
from octobert.data.records import Caption, Cloze

BENCHMARKS = ("gova-mini", "gova-full")
TESTS = ("seen_tests", "unseen_tests")
REQUIRED = (*TESTS, "shots", "validation", "tuning_shots", "tuning_tests")
Tests = Mapping[str, Sequence[Cloze]]  # by split


class Benchmark(Settings):
    format: Literal[1] = 1
    name: str
    version: int
    settings: GovaSettings  # those that its examples were sampled with
    words: dict[Literal["seen", "unseen", "tuning"], list[str]]
    hold_out: HoldOut
    sets: dict[str, dict[str, list[str]]]  # each set's words, each with the ids of its clozes
    checksums: dict[str, str]  # of the text and boxes of each required set

    def photographs(self, parts: Iterable[str] = REQUIRED) -> set[str]:
        lists = (ids for part in parts for ids in self.sets[part].values())
        return {name.rsplit("_", 2)[0] for ids in lists for name in ids}

    def tests(self, data: str | Path, photographs: bool = True) -> Tests:
        """Return the seen and the unseen test examples. Scoring needs no `photographs`."""
        corpus = read_flickr(data, self.photographs(TESTS))
        tests = {part: self._clozes(part, corpus.captions, str(data)) for part in TESTS}
        if photographs and (missing := [p.id for p in corpus.pictures if not p.path]):
            raise InputError(
                f"{data}: lacks {len(missing):,} of the {len(corpus.pictures):,} photographs that "
                f"{self.name} tests on. The first is {missing[0]}."
            )
        return {part.removesuffix("_tests"): clozes for part, clozes in tests.items()}

    def resolve(self, captions: Sequence[Caption], source: str = "The corpus") -> Gova:
        """Return the benchmark's splits, with the `captions` that a model may train on."""
        parts = {part: self._clozes(part, captions, source) for part in self.sets}
        # The analysis set is no part of the benchmark, so it shrinks with a smaller copy.
        allowed = self.hold_out.divide(captions)["pre-training"]
        learned = {word for caption in allowed for word in caption.text.split()[1:]}
        parts["analysis"] = [test for test in parts["analysis"] if test.word in learned]
        return Gova.of(captions, self.hold_out, benchmark=self.name, **self.words, **parts)

    def _clozes(self, part: str, captions: Sequence[Caption], source: str) -> list[Cloze]:
        known = {f"{c.picture.id}_{c.number}": c for c in captions}
        clozes = []
        for word, ids in self.sets[part].items():
            for name in ids:
                sentence, _, first = name.rpartition("_")
                caption, start, end = known.get(sentence), int(first), int(first) + len(word)
                phrases = caption.phrases if caption and caption.text[start:end] == word else ()
                if caption and (hits := [p for p in phrases if p.start <= start and end <= p.end]):
                    clozes.append(Cloze(caption, start, end, hits[0].boxes))
                elif part in REQUIRED:
                    raise InputError(
                        f"{source}: lacks {name} ({word!r}), an example of {self.name}"
                    )
        if part in REQUIRED and _checksum(clozes) != self.checksums[part]:
            raise InputError(
                f"{source}: its captions or boxes are not those of {self.name} (the checksum of "
                f"{part} differs). Use Flickr30K Entities' annotations as they are distributed."
            )
        return clozes


def _checksum(clozes: Iterable[Cloze]) -> str:
    sized = ((c, c.picture.width, c.picture.height) for c in clozes)
    return fingerprint([(c.id, c.prompt, c.word, c.boxes, *size) for c, *size in sized])


@cache
def load_benchmark(name: str) -> Benchmark:
    """Load the definition of a frozen benchmark.

    Args:
        name: `gova-mini` or `gova-full`.

    Returns:
        The benchmark. `words` lists its seen, unseen and tuning words, `hold_out` says what a model
        must not train on, and `tests(data)` builds its test examples from Flickr30K Entities.
    """
    if (key := name.strip().lower()) not in BENCHMARKS:
        raise InputError(f"There is no benchmark {name!r}. Choose {' or '.join(BENCHMARKS)}.")
    return read_json(ROOT / "params" / "benchmarks" / f"{key}.json", Benchmark)


def matching_benchmark(settings: GovaSettings) -> Benchmark | None:
    """Return the benchmark that was sampled with these settings, if there is one."""
    return next((b for b in map(load_benchmark, BENCHMARKS) if b.settings == settings), None)
