"""A study: its data, its training runs, its stored results and its verdicts."""

from octobert.pipeline.claims import ENDS, judge, read_claims
from octobert.pipeline.experiment import experiment
from octobert.pipeline.few_shot_learner import FewShotLearner, teachable
from octobert.pipeline.per_example import (
    evaluate_splits,
    list_test_examples,
    per_test,
    save_predictions,
)
from octobert.pipeline.study import Study
from octobert.pipeline.variants import variant_profile
