"""The measurements that several notebooks share, and the hyperparameter searches."""

from octobert.data.readers.norms import (
    RATINGS,
    read_adult_ages,
    read_authors_words,
    read_ratings,
    read_wordbank,
)
from octobert.experiments.acquisition import crossing, sigmoid, tracked_examples
from octobert.experiments.corpus_counts import corpus_predictors, count_splits
from octobert.experiments.equal_training import (
    before_and_after_few_shots,
    evaluate_longer_training,
    teach_earlier_baselines,
)
from octobert.experiments.fast_mapping import (
    EncodedExamples,
    FiveLearners,
    best_fast_mapping_choices,
    search_fast_mapping,
)
from octobert.experiments.few_shot_learning import few_shot_controls, multi_class_learning
from octobert.experiments.few_shot_search import (
    best_hyperparameters,
    evenly_spaced,
    lesson_for,
    search_learning_rates,
    search_one_class_steps,
)
from octobert.experiments.gova_evaluation import evaluate_cycles, evaluate_variant
from octobert.experiments.linear_probe import train_alignment_heads
from octobert.experiments.object_naming import (
    COMBINATIONS,
    fit_namers,
    list_names,
    rank_held_out_names,
    region_rows,
    score_familiar_names,
    with_best_calibration,
    zero_shot_folds,
)
from octobert.experiments.regression import FAMILIES, PREDICTORS, drop_one_tests, holm, regress
from octobert.experiments.released_models import evaluate_released_models
from octobert.experiments.schedules import (
    brief_fine_tuning_runs,
    early_runs,
    first_steps_runs,
    no_warmup_runs,
    onset_runs,
    shorter_runs,
    snapshot_runs,
)
from octobert.experiments.training_logs import count_size, kl_bits, training_curve, unigram_kl
from octobert.pipeline.per_example import list_test_examples
