"""Finding the nouns and adjectives of captions with spaCy."""

from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from octobert.cache import cached
from octobert.data.records import Caption, ContentWord
from octobert.errors import OctobertError
from octobert.storage import fingerprint

TAGGER = "en_core_web_sm"


def tag_captions(captions: list[Caption], cache: Path) -> list[Caption]:
    """Tag the captions that carry no tags. With the tags in `cache`, spaCy is not needed."""
    texts = sorted({caption.text for caption in captions if caption.words is None})
    if not texts:
        return captions
    found = cached(cache / f"tags-{fingerprint(TAGGER, texts)}.json", lambda: _content_words(texts))
    tags = {
        text: tuple(ContentWord(*word) for word in words)
        for text, words in zip(texts, found, strict=True)
    }
    return [replace(c, words=tags[c.text]) if c.words is None else c for c in captions]


def _content_words(texts: list[str]) -> list[list[ContentWord]]:
    try:
        import spacy

        tagger = spacy.load(TAGGER, exclude=["parser", "ner"])
    except (ImportError, OSError) as error:
        raise OctobertError(
            "Real captions need spaCy's English tagger. In this environment, run `pip install "
            f"spacy` and `python -m spacy download {TAGGER}`, or take conda-forge's "
            f"spacy-model-{TAGGER}."
        ) from error
    # The captions are tokenised already, and spaCy would split "middle-aged".
    documents = (spacy.tokens.Doc(tagger.vocab, words=text.split(" ")) for text in texts)
    return [
        [
            ContentWord(token.idx, token.idx + len(token), token.pos_, token.lemma_.lower())
            for token in document
            if token.pos_ in ("NOUN", "ADJ")
        ]
        for document in tqdm(tagger.pipe(documents), "Tagging", len(texts), leave=False)
    ]
