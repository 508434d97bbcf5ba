"""Faults that a user can mend. The command line prints them without a traceback."""

from pydantic import ValidationError


class OctobertError(Exception):
    """A fault whose message says what to do about it."""


class InputError(OctobertError):
    """A file, folder or setting is missing or malformed."""


class TrainingError(OctobertError):
    """Training could not go on. The last checkpoint is intact."""


def describe(error: ValidationError) -> str:
    """The first complaints of a pydantic error, each after the dotted name of its field."""
    complaints = []
    for fault in error.errors()[:5]:
        field = ".".join(map(str, fault["loc"]))
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            message = "no such setting"
        complaints.append(f"{field}: {message}" if field else message)
    return "; ".join(complaints)
