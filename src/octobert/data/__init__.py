"""Corpora, the GOVA splits, and the batches that a model reads."""

from octobert import _exports

_NAMES = """
    batches: Batch
    images: WHOLE_IMAGE picture_of whole_view
    readers.corpus: FLICKR source_of
    readers.norms: RATINGS read_adult_ages read_authors_words read_ratings read_wordbank
    records: Caption Cloze GAP Phrase clozes_key enclosing
    tokens: Tokeniser count_tokens
    words: clozes_of word_list words_in
    world: generate_world
"""
__getattr__ = _exports(__name__, _NAMES)
