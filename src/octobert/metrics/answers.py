"""Handing the tests to a model that lives elsewhere, and taking its answers back."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from octobert.data.benchmarks import Tests
from octobert.data.records import Box, Cloze
from octobert.errors import InputError
from octobert.metrics.predictions import Prediction, check_alike
from octobert.storage import atomic, read_json_lines, validated

Answers = dict[str, list[Prediction]]  # by split, in the order of the tests
ANSWERED = ("rank", "log_prob", "boxes", "guess")


class _Line(BaseModel):
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True, str_strip_whitespace=True)
    id: str | None = None


def write_tests(tests: Tests | Iterable[Cloze], path: str | Path) -> None:
    """One test a line. Its boxes are in pixels of `size`, which a resized photograph may lack."""
    lines = (
        {
            "format": 1,
            "id": name,
            "split": split,
            "image": str(test.picture.path and test.picture.path.absolute()),
            "size": [test.picture.width, test.picture.height],
            "caption": test.prompt,
            "word": test.word,
            "gold_boxes": _gold(test),
        }
        for split, own in (tests.items() if isinstance(tests, Mapping) else [(None, tests)])
        for name, test in _by_id(own).items()
    )
    _write(lines, path)


def write_answers(answers: Answers, tests: Tests, path: str | Path) -> None:
    """One answer a line, by id. It holds no caption and no gold box, so it can be shared."""
    lines = (
        {"format": 1, "id": name} | answer.model_dump(include=set(ANSWERED))
        for split, own in answers.items()
        for name, answer in zip(_by_id(tests[split]), own, strict=True)
    )
    _write(lines, path)


def read_answers(path: str | Path, tests: Tests, every_split: bool = True) -> Answers:
    """Exactly one answer to each test, from lines in any order, with the tests' own gold.

    A line with no id, as in a predictions file, answers the test that has its word and gold boxes.
    """
    splits = {split: _by_id(own) for split, own in tests.items()}
    known = {name: test for own in splits.values() for name, test in own.items()}
    unclaimed = defaultdict(list)
    for name, test in known.items():
        unclaimed[_likeness(test.word, _gold(test))].append(name)
    found: dict[str, tuple[int, Prediction]] = {}
    faults: dict[str, list[str]] = {"unknown": [], "repeated": []}
    for number, line in read_json_lines(path, _Line):
        fields, place, given = line.model_dump(), f"{path}, line {number}", line.id
        if given is None:
            if "gold_boxes" not in fields:
                raise InputError(f"{place}: id: Field required")
            old = validated(Prediction, fields, place)
            twins = unclaimed[_likeness(old.word.lower(), old.gold_boxes)] or [repr(old.word)]
            given = twins.pop(0) if len(twins) > 1 else twins[0]
        if given not in known or given in found:
            faults["repeated" if given in found else "unknown"].append(f"{given}, on line {number}")
            continue
        test = known[given]
        gold = {"word": test.word, "gold_boxes": _gold(test), "image": test.picture.id}
        found[given] = number, validated(Prediction, fields | gold, place)
    splits = {split: own for split, own in splits.items() if every_split or own.keys() & found}
    faults["missing"] = [name for own in splits.values() for name in own if name not in found]
    if said := [f"{len(own):,} {kind} (first: {own[0]})" for kind, own in faults.items() if own]:
        raise InputError(f"{path}: each test's id must have one answer. Ids: {'; '.join(said)}")
    check_alike(list(found.values()), path)
    return {split: [found[name][1] for name in own] for split, own in splits.items()}


def read_external(path: str | Path, tests: Tests) -> Answers:
    """As `read_answers`, for a row of Table 1, which may leave out a whole split."""
    return read_answers(path, tests, every_split=False)


def _by_id(tests: Iterable[Cloze]) -> dict[str, Cloze]:
    """In a corpus with nested phrases, one word can be the gap of several tests."""
    named, uses = {}, Counter[str]()
    for test in tests:
        named[test.id + "+" * uses[test.id]] = test
        uses[test.id] += 1
    return named


def _gold(test: Cloze) -> list[Box]:
    return [test.picture.to_pixels(box) for box in test.boxes]


def _likeness(word: str, boxes: Sequence[Box]) -> tuple[object, ...]:
    return word, *sorted(tuple(round(corner, 1) for corner in box) for box in boxes)


def _write(lines: Iterable[dict[str, Any]], path: str | Path) -> None:
    with atomic(path) as scratch:
        scratch.write_text("".join(f"{json.dumps(line)}\n" for line in lines), encoding="utf-8")
