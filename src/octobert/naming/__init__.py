"""Object naming with linear models (Zarrieß and Schlangen, 2017)."""

from octobert import _exports

_NAMES = """
    models: Combination MostFrequent Projection SimWap Transfer Wac top_k
    regions: POSITIONS
    task: build_task plural_pairs
"""
__getattr__ = _exports(__name__, _NAMES)
