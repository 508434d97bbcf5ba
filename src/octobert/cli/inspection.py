"""Check a corpus before hours are spent on it."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from octobert.core.errors import InputError
from octobert.core.settings import ModelSettings
from octobert.data.photographs import open_image
from octobert.data.readers.corpus import note_crowded, read_corpus
from octobert.data.records import Caption, Corpus

SAMPLES = 12


class Inspection(NamedTuple):
    corpus: Corpus  # its notes say what was corrected or left out
    faults: list[str]  # what would stop a run
    samples: list[Caption]  # of readable photographs, spread over the corpus


def inspect(path: str | Path, model: ModelSettings) -> Inspection:
    """Read every annotation, decode every photograph, and check the captions' lengths."""
    corpus, faults, readable = read_corpus(path, strict=False, quiet=True), [], set()
    present = [picture for picture in corpus.pictures if picture.path]
    for picture in tqdm(present, "Photographs", leave=False, delay=3):
        try:
            open_image(picture.path, needed=(1, 1))
            readable.add(picture)
        except InputError as error:
            faults.append(str(error))
    note_crowded(corpus, model)
    faults += _too_long(corpus.captions, model)
    shown = {c.picture: c for c in reversed(corpus.captions) if c.picture in readable and c.phrases}
    samples = list(reversed(shown.values()))
    return Inspection(corpus, faults, samples[:: max(len(samples) // SAMPLES, 1)][:SAMPLES])


def _too_long(captions: list[Caption], model: ModelSettings) -> Iterator[str]:
    # Every token has at least one byte, so most corpora pass without loading the tokenizer.
    if suspects := [c for c in captions if len(c.text.encode()) + 3 > model.positions]:
        from octobert.inputs.tokens import Tokeniser

        tokeniser = Tokeniser(model)
        for caption in suspects:
            try:
                tokeniser.examples([caption])
            except InputError as error:
                yield str(error)
