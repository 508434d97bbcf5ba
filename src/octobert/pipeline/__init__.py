"""A study: its data, its variants' runs, and the outcomes and verdicts that it stores."""

from octobert import _exports

_NAMES = """
    claims: ENDS add_effects judge read_claims read_effects scorecard
    execution: execute
    intervals: seed_interval shared_seeds
    learner: teachable
    measuring: Task experiment list_tests per_test save_predictions
    notebooks: code_cells find_notebooks load_notebook on_request planned_tasks
    outcomes: origin_of outcome_file
    profiles: parse_assignments profile_file
    runs: check_duration
    variants: BUILT_IN variant_profile variant_settings
"""
__getattr__ = _exports(__name__, _NAMES)
