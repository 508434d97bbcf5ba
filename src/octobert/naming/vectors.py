"""Word vectors: from a word2vec, GloVe or Baroni file, a spaCy model, or RoBERTa's embeddings.

Each reader returns the vectors of those `words` that have one. Files run to gigabytes, so they are
streamed, and only the wanted lines are parsed.
"""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Set
from io import TextIOWrapper
from itertools import takewhile
from pathlib import Path
from typing import IO, Any
from unicodedata import normalize
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from octobert.data.tokens import load_tokenizer
from octobert.errors import InputError
from octobert.hub import load_transformer

Vectors = dict[str, NDArray[np.float32]]
Entry = tuple[str, str, NDArray[np.float32]]  # a place in the file, a word as spelt, its vector
LINE = re.compile(r'\s*"?([^\s,;"]+)"?[^\S\t]*([\t,;]|[^\S\t])(.*)', re.DOTALL)
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|-?inf", re.IGNORECASE)


def read_vectors(path: str | Path, words: Iterable[str]) -> Vectors:
    """`.bin` is word2vec's binary format, and any other file is text. Both may be compressed.

    An entry in another letter case counts only if the word has none of its own.
    """
    path = Path(path)
    wanted = set(words)
    vectors: Vectors = {}
    exact, size = set(), 0
    try:
        for place, spelling, vector in _entries(path, wanted):
            size, word = size or len(vector), spelling.lower()
            if len(vector) != size or not np.isfinite(vector).all():
                raise InputError(f"{place}: {spelling} needs {size} finite numbers, like the rest")
            if word not in vectors or (spelling == word and word not in exact):
                vectors[word] = vector
            exact.add(spelling)
    except (OSError, EOFError, RuntimeError, BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path}: cannot be read ({error})") from error
    if not vectors:
        raise InputError(
            f"{path}: has none of the names. Each line needs a word, then its numbers."
        )
    return _directed(vectors)


def spacy_vectors(name: str, words: Iterable[str]) -> Vectors:
    try:
        import spacy

        vocabulary = spacy.load(name).vocab
    except (ImportError, OSError) as error:
        raise InputError(
            f"naming.spacy_model: could not load {name}. Try `python -m spacy download {name}`."
        ) from error
    if not vocabulary.vectors.size:
        raise InputError(f"naming.spacy_model: {name} has no word vectors. en_core_web_lg does.")
    return _directed({word: np.asarray(vocabulary.get_vector(word)) for word in words})


def embedding_vectors(name: str, words: Iterable[str]) -> Vectors:
    """A text encoder's input embeddings. A word of several tokens gets their mean."""
    tokenizer = load_tokenizer(name)
    encoder = load_transformer(name, pretrained=True, layers=0, add_pooling_layer=False)
    table = encoder.get_input_embeddings().weight.detach().numpy()
    ids = {word: tokenizer(f" {word}", add_special_tokens=False).input_ids for word in words}
    known = {word: own for word, own in ids.items() if tokenizer.unk_token_id not in own}
    return _directed({word: table[own].mean(axis=0) for word, own in known.items()})


def _directed(vectors: Vectors) -> Vectors:
    """Unit vectors. All zeros is how some sources say that they lack a word."""
    return {word: own / np.linalg.norm(own) for word, own in vectors.items() if own.any()}


def _entries(path: Path, wanted: Set[str]) -> Iterator[Entry]:
    if path.suffix.lower() == ".zip":
        with ZipFile(path) as archive:
            names = [n for n in archive.namelist() if not re.search(r"(?i)/\.|/$|readme|licen", n)]
            if len(names) != 1:
                raise InputError(f"{path}: holds {names}. Unzip the one file of vectors you want.")
            name, file = names[0], archive.open(names[0])
    else:
        name, file = path.name, OPENERS.get(path.suffix.lower(), open)(path, "rb")
    binary = re.search(r"(?i)\.bin(\.gz|\.bz2|\.xz)?$", name)
    yield from (_binary if binary else _text)(file, path, wanted)


def _text(file: IO[bytes], path: Path, wanted: Set[str]) -> Iterator[Entry]:
    # word2vec cuts long words off in the middle of a character.
    with TextIOWrapper(file, encoding="utf-8-sig", errors="replace") as lines:
        for number, line in enumerate(lines, start=1):
            entry = LINE.match(line)
            if not entry or (spelling := normalize("NFC", entry[1])).lower() not in wanted:
                continue
            separator = entry[2] if entry[2] in "\t,;" else None
            cells = [cell.strip().strip('"') for cell in entry[3].split(separator)]
            while cells and not cells[-1]:
                cells.pop()
            if not any(map(NUMBER.fullmatch, cells if separator else cells[:1])):
                continue  # a title, or a phrase that starts with the word
            place = f"{path}, line {number}"
            if bad := [cell for cell in cells if not NUMBER.fullmatch(cell)]:
                raise InputError(f"{place}: {bad[0]!r} is not a number")
            yield place, spelling, np.array([c.replace(",", ".") for c in cells], np.float32)


def _binary(file: IO[bytes], path: Path, wanted: Set[str]) -> Iterator[Entry]:
    with file:
        if not (header := re.fullmatch(rb"(\d{1,9}) (\d{1,5})\s+", file.readline(32))):
            raise InputError(f"{path}, line 1: lacks word2vec's header, such as `3000000 300`")
        count, size = map(int, header.groups())
        for number in range(1, count + 1):
            letters = takewhile(b" ".__ne__, iter(lambda: file.read(1), b""))
            word, values = b"".join(letters).decode(errors="replace").strip(), file.read(4 * size)
            if len(values) < 4 * size:
                raise InputError(f"{path}: ends in word {number:,} of {count:,}")
            if word.lower() in wanted:
                yield f"{path}, word {number}", word, np.frombuffer(values, "<f4")
