"""Corpora, the GOVA splits, and the batches that a model reads."""

from octobert import _exports

_NAMES = """
    batches: Batch collate
    benchmarks: BENCHMARKS REQUIRED matching_benchmark
    gova: curate
    held_out: read_splits
    images: View WHOLE_IMAGE boxes_in_crop picture_of random_view read_pixels whole_view
    photographs: open_image orientation upright_size
    readers.corpus: FLICKR source_of
    readers.flickr: read_flickr
    readers.norms: MONTHS RATINGS read_adult_ages read_authors_words read_ratings read_wordbank
    readers.tables: read_word_list
    records: Caption Cloze ContentWord GAP Phrase Picture enclosing pairwise_iou
    scenes: draw lay_out plural
    spelling: find_uses normalise_caption
    tokens: Masked Tokeniser count_tokens
    words: Lexicon clozes_of tag_captions word_list words_in
    world: describe generate_world
"""
__getattr__ = _exports(__name__, _NAMES)
