"""Errors that a user can correct. The command line prints them without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError


class OctobertError(Exception):
    """The base class of our errors. Its message says what to do."""


class InputError(OctobertError):
    """A file, folder or setting is missing or malformed."""


class NotRecorded(InputError):
    """A study without data was asked for results that have not been precomputed."""


class SelectionMeasured(OctobertError):
    """Ends a notebook early, once it has taken the measurements that `record` asked for."""


class TrainingError(OctobertError):
    """Training could not go on. The last checkpoint is intact."""


@contextmanager
def located(place: str) -> Iterator[None]:
    """Say where in a file any bad input in this block came from."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error


def describe(error: ValidationError) -> str:
    """List the first complaints of a pydantic error, each after the dotted name of its field."""
    complaints = []
    for fault in error.errors()[:5]:
        field = ".".join(map(str, fault["loc"]))
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            message = "no such setting"
        complaints.append(f"{field}: {message}" if field else message)
    return "; ".join(complaints)
