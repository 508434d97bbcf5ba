"""Checking a reader's answer to an exercise.

`notebooks/checks/NOTEBOOK.yml` has an entry for each exercise. Its `compare` is a Python expression
over the notebook's variables, which gives the reader's answer and the right one. Its `hint` is
printed after a wrong answer. An entry with `fraction: true` also accepts a percentage.
"""

import inspect
from typing import Any

import numpy as np
import yaml

from octobert.core.storage import ROOT, read_text

TOLERANCE = 2e-3


def check(answer: Any, exercise: str, strict: bool = False) -> None:
    """Say whether the answer to an exercise such as "03.1" is right, or else give a hint.

    A wrong answer raises an error only if `strict` is set, so the rest of the notebook still runs.
    """
    notebook, number = exercise.rsplit(".", 1)
    checks = yaml.safe_load(read_text(ROOT / "notebooks" / "checks" / f"{notebook}.yml"))
    entry = checks[int(number)]
    variables = inspect.stack(0)[1].frame.f_globals | {"answer": answer}
    message = "Not answered yet."
    if answer is not None:
        try:
            given, expected = eval(entry["compare"], variables)
            if is_right(given, expected, entry.get("fraction", False)):
                print("Right.")
                return
            message = f"Not yet. Hint: {entry['hint']}"
        except Exception as error:  # the answer may be a reader's function, or of any type
            message = f"Not yet: checking it gave {error!r}. Hint: {entry['hint']}"
    if strict:
        raise AssertionError(f"Exercise {exercise}: {message}")
    print(message)


def is_right(given: Any, expected: Any, is_fraction: bool = False) -> bool:
    """Compare two answers. A number may be rounded, if it keeps two significant digits."""
    given, expected = np.asarray(given), np.asarray(expected)
    if given.shape != expected.shape:
        return False
    if given.dtype.kind not in "fiub" or expected.dtype.kind not in "fiub":
        return bool(np.array_equal(given, expected))
    given, expected = given.astype(float), expected.astype(float)
    for exact in [expected, 100 * expected] if is_fraction else [expected]:
        matches = np.isclose(given, exact, atol=TOLERANCE)
        for decimals in range(3):
            keeps_two_digits = np.abs(exact) >= 10.0 ** (1 - decimals)
            matches |= keeps_two_digits & np.isclose(given, exact.round(decimals), rtol=0)
        if matches.all():
            return True
    return False
