"""A study: its data, its variants' runs, and the outcomes and verdicts that it stores."""

from octobert import _exports

_NAMES = """
    claims: ENDS judge read_claims
    intervals: seed_interval shared_seeds
    learner: cached_predictions teachable
    measuring: experiment list_tests per_test save_predictions
    notebooks: load_notebook
    variants: variant_profile variant_settings
"""
__getattr__ = _exports(__name__, _NAMES)
