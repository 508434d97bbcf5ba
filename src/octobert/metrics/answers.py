"""Exporting test examples for a model outside this package, and reading its answers."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat

from octobert.core.errors import InputError
from octobert.core.storage import UserRecord, read_json_lines, validated, write_text
from octobert.data.benchmarks import Tests
from octobert.data.records import Box, Cloze
from octobert.metrics.predictions import Prediction, check_alike, check_unit

Answers = dict[str, list[Prediction]]  # by split, in the order of the test examples
ANSWERED = {"rank", "log_prob", "boxes", "guess"}


class AnswerLine(UserRecord, coerce_numbers_to_str=True, allow_inf_nan=False):
    id: str | None = None
    rank: Any = None
    log_prob: Any = None
    boxes: list[Box] | None = None
    size: tuple[PositiveFloat, PositiveFloat] | None = None  # by default, the image's own


def write_tests(tests: Tests, path: str | Path) -> None:
    """Write one test example on each line, as JSON.

    Args:
        tests: The test examples, by split.
        path: The file to write. Its boxes are in pixels of each line's `size`, which is the size
            that was annotated. An image file that has since been resized has another.
    """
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
        for split in tests
        for name, test in _by_id(tests[split]).items()
    )
    write_text(path, "".join(f"{json.dumps(line)}\n" for line in lines))


def write_answers(answers: Answers, tests: Tests, path: str | Path) -> None:
    """Write one answer on each line. The file has no caption or gold box, so it can be shared."""
    lines = (
        {"format": 1, "id": name} | answer.model_dump(include=ANSWERED)
        for split in answers
        for name, answer in zip(_by_id(tests[split]), answers[split], strict=True)
    )
    write_text(path, "".join(f"{json.dumps(line)}\n" for line in lines))


def read_answers(path: str | Path, tests: Tests, every_split: bool = True) -> Answers:
    """Read exactly one answer to each test example, and add the gold word and boxes to it.

    Args:
        path: A file with one JSON answer on each line, in any order. A line with no `id`, as in a
            predictions file, answers the test example that has its word and gold boxes.
        tests: The test examples, by split.
        every_split: If false, a split that has no answer at all is left out and is not an error.

    Returns:
        The predictions of each split, in the order of its test examples.
    """
    splits = {split: _by_id(tests[split]) for split in tests}
    known = {name: test for named in splits.values() for name, test in named.items()}
    unclaimed = defaultdict(list)
    for name, test in known.items():
        unclaimed[_likeness(test.word, _gold(test))].append(name)

    found: dict[str, tuple[int, Prediction]] = {}
    faults: dict[str, list[str]] = {"unknown": [], "repeated": []}
    for number, line in read_json_lines(path, AnswerLine):
        fields, place, name = line.model_dump(), f"{path}, line {number}", (line.id or "").strip()
        if not name:
            if "gold_boxes" not in fields:
                raise InputError(f"{place}: id: Field required")
            given = validated(Prediction, fields, place)
            twins = unclaimed[_likeness(given.word.lower(), given.gold_boxes)] or [repr(given.word)]
            name = twins.pop(0) if len(twins) > 1 else twins[0]
        if name not in known or name in found:
            faults["repeated" if name in found else "unknown"].append(f"{name}, on line {number}")
            continue
        test = known[name]
        if line.size and line.boxes:
            fields["boxes"] = [
                test.picture.to_pixels(_shares(box, *line.size)) for box in line.boxes
            ]
        gold = {"word": test.word, "gold_boxes": _gold(test), "image": test.picture.id}
        found[name] = number, validated(Prediction, fields | gold, place)

    splits = {split: ids for split, ids in splits.items() if every_split or ids.keys() & found}
    faults["missing"] = [name for ids in splits.values() for name in ids if name not in found]
    if said := [f"{len(ids):,} {kind} (first: {ids[0]})" for kind, ids in faults.items() if ids]:
        raise InputError(f"{path}: each test's id must have one answer. Ids: {'; '.join(said)}")
    check_alike([*found.values()], path)
    pictures = {number: known[name].picture for name, (number, _) in found.items()}
    check_unit([*found.values()], path, {n: (p.width, p.height) for n, p in pictures.items()})
    return {split: [found[name][1] for name in ids] for split, ids in splits.items()}


def _by_id(tests: Iterable[Cloze]) -> dict[str, Cloze]:
    """Give each example an id. Nested phrases can mask the same word, so repeats end in `+`."""
    named, uses = {}, Counter[str]()
    for test in tests:
        named[test.id + "+" * uses[test.id]] = test
        uses[test.id] += 1
    return named


def _gold(test: Cloze) -> list[Box]:
    return [test.picture.to_pixels(box) for box in test.boxes]


def _shares(box: Box, width: float, height: float) -> Box:
    return box[0] / width, box[1] / height, box[2] / width, box[3] / height


def _likeness(word: str, boxes: Sequence[Box]) -> tuple[object, ...]:
    return word, *sorted(tuple(round(corner, 1) for corner in box) for box in boxes)
