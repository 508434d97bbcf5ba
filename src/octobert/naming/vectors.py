"""Read word vectors from a word2vec, GloVe or Baroni file, a spaCy model or a text encoder.

Each reader returns the vectors of those `words` that have one. Files run to gigabytes, so they are
streamed, and only the wanted lines are parsed.
"""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from io import TextIOWrapper
from itertools import takewhile
from pathlib import Path
from typing import IO, Any
from unicodedata import normalize
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from octobert.core.errors import InputError, located
from octobert.core.hub import load_tokenizer, load_transformer
from octobert.core.storage import expand_path

Vectors = dict[str, NDArray[np.float32]]
Entry = tuple[str, str, str | bytes]  # a place in the file, a key, and its unparsed numbers
LINE = re.compile(r'\s*"?([^\s,;"]+)"?[^\S\t]*([\s,;].*)', re.DOTALL)
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|-?inf", re.IGNORECASE)


def read_vectors(path: str | Path, words: Iterable[str]) -> Vectors:
    """Read word2vec's binary format from a `.bin` file, or else text. Both may be compressed.

    A capitalised entry such as `Dog` is used for `dog` only if the file has no entry `dog`.
    """
    path, wanted = expand_path(path), set(words)
    vectors: Vectors = {}
    exact, size, key = set(), 0, ""
    try:
        for place, key, numbers in _entries(path):
            spelling = normalize("NFC", key).removeprefix("/c/en/")  # ConceptNet's English keys
            if (word := spelling.lower()) not in wanted:
                continue
            with located(f"{path}, {place}"):
                if (vector := _parse(numbers)) is None:
                    continue
                size = size or len(vector)
                if len(vector) != size or not np.isfinite(vector).all():
                    raise InputError(f"{spelling} needs {size} finite numbers, like the rest")
            if word not in vectors or (spelling == word and word not in exact):
                vectors[word] = vector
            exact.add(spelling)
    except (OSError, EOFError, RuntimeError, BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path}: cannot be read ({error})") from error
    if not vectors:
        raise InputError(
            f"{path}: has none of the names, and its last key is {key[:40]!r}. "
            "Each line needs a word, then its numbers."
        )
    return _unit_vectors(vectors)


def spacy_vectors(name: str, words: Iterable[str]) -> Vectors:
    """Return the word vectors of an installed spaCy model, such as `en_core_web_lg`."""
    try:
        import spacy

        vocabulary = spacy.load(name).vocab
    except (ImportError, OSError) as error:
        raise InputError(
            f"naming.spacy_model: could not load {name}. Try `python -m spacy download {name}`."
        ) from error
    if not vocabulary.vectors.size:
        raise InputError(f"naming.spacy_model: {name} has no word vectors. en_core_web_lg does.")
    return _unit_vectors({word: np.asarray(vocabulary.get_vector(word)) for word in words})


def embedding_vectors(name: str, words: Iterable[str]) -> Vectors:
    """Return a text encoder's input embeddings. A word of several tokens gets their mean."""
    tokenizer = load_tokenizer(name)
    encoder = load_transformer(name, pretrained=True, layers=0, add_pooling_layer=False)
    table = encoder.get_input_embeddings().weight.detach().numpy()
    ids = {word: tokenizer(f" {word}", add_special_tokens=False).input_ids for word in words}
    known = [word for word in ids if tokenizer.unk_token_id not in ids[word]]
    return _unit_vectors({word: table[ids[word]].mean(axis=0) for word in known})


def _unit_vectors(vectors: Vectors) -> Vectors:
    """Scale vectors to length 1. Drop those of zeros, which some sources give unknown words."""
    return {word: v / np.linalg.norm(v) for word, v in vectors.items() if v.any()}


def _entries(path: Path) -> Iterator[Entry]:
    if path.suffix.lower() == ".zip":
        with ZipFile(path) as archive:
            names = [n for n in archive.namelist() if not re.search(r"(?i)/\.|/$|readme|licen", n)]
            if len(names) != 1:
                raise InputError(f"{path}: holds {names}. Unzip the one file of vectors you want.")
            name, file = names[0], archive.open(names[0])
    else:
        name, file = path.name, OPENERS.get(path.suffix.lower(), open)(path, "rb")
    with file:
        if re.search(r"(?i)\.bin(\.gz|\.bz2|\.xz)?$", name):
            yield from _binary_entries(file, path)
            return
        # word2vec cuts long words off in the middle of a character.
        for number, line in enumerate(TextIOWrapper(file, "utf-8-sig", "replace"), start=1):
            if entry := LINE.match(line):
                yield f"line {number}", entry[1], entry[2]


def _binary_entries(file: IO[bytes], path: Path) -> Iterator[Entry]:
    if not (header := re.fullmatch(rb"(\d{1,9}) (\d{1,5})\s+", file.readline(32))):
        raise InputError(f"{path}, line 1: lacks word2vec's header, such as `3000000 300`")
    count, size = map(int, header.groups())
    for number in range(1, count + 1):
        letters = takewhile(b" ".__ne__, iter(lambda: file.read(1), b""))
        word, values = b"".join(letters).decode(errors="replace").strip(), file.read(4 * size)
        if len(values) < 4 * size:
            raise InputError(f"{path}: ends in word {number:,} of {count:,}")
        yield f"word {number}", word, values


def _parse(numbers: str | bytes) -> NDArray[np.float32] | None:
    """Parse what follows a key. Return None for a header row, or a key of several words."""
    if isinstance(numbers, bytes):
        return np.frombuffer(numbers, "<f4")
    separator = numbers[0] if numbers[0] in "\t,;" else None
    cells = [cell.strip().strip('"') for cell in numbers[1:].split(separator)]
    while cells and not cells[-1]:
        cells.pop()
    if not any(map(NUMBER.fullmatch, cells if separator else cells[:1])):
        return None
    if bad := [cell for cell in cells if not NUMBER.fullmatch(cell)]:
        raise InputError(f"{bad[0]!r} is not a number")
    return np.array([cell.replace(",", ".") for cell in cells], np.float32)
