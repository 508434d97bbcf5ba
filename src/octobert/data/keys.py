"""Names for pictures and tests that follow their content, and not their place on a disk."""

from collections.abc import Iterable

from octobert.cache import file_hash
from octobert.data.records import Cloze, Picture
from octobert.storage import fingerprint


def content_hash(picture: Picture) -> str:
    assert picture.path is not None
    return file_hash(picture.path)


def clozes_key(clozes: Iterable[Cloze]) -> str:
    """A name for some tests or shots, which changes with their pictures, words or boxes."""
    return fingerprint(
        [
            (
                c.picture.id,
                c.picture.width,
                c.picture.height,
                content_hash(c.picture),
                c.prompt,
                c.word,
                c.boxes,
            )
            for c in clozes
        ]
    )
