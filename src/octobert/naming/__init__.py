"""Object naming with linear models (Zarrieß and Schlangen, 2017)."""

from octobert import _exports

_NAMES = """
    models: Combination MostFrequent Namer Projection SimWap Transfer Wac top_k
    referit: read_referit
    regions: POSITIONS Referent names_of referents_of
    task: build_task plural_pairs
    vectors: embedding_vectors read_vectors spacy_vectors
"""
__getattr__ = _exports(__name__, _NAMES)
