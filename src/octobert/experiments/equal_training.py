"""Comparisons with the baseline at equal training, and after less of its fine-tuning."""

import pandas as pd

from octobert.experiments.few_shot_learning import multi_class_lesson
from octobert.experiments.schedules import brief_fine_tuning_runs
from octobert.few_shot.lessons import teach
from octobert.model.base import Model
from octobert.pipeline.experiment import experiment
from octobert.pipeline.per_example import evaluate_splits
from octobert.pipeline.study import Study


def before_and_after_few_shots(study: Study, model: Model, tuned_for: str) -> pd.DataFrame:
    """Evaluate a model, fine-tune it on the fewest shots of the unseen words, and evaluate again.

    The hyperparameters are those that chapter 5's search chose for the variant `tuned_for`.
    """
    shots = min(study.profile.few_shot.shots)
    lesson = multi_class_lesson(study, tuned_for, shots)
    taught = teach(model, lesson, study.profile, study.features)
    before = evaluate_splits(study, model, shots=0)
    after = evaluate_splits(study, taught, shots=shots)
    return pd.concat([before, after])


@experiment("equal_training")
def evaluate_longer_training(study: Study, variant: str) -> pd.DataFrame:
    """Evaluate the OctoBERT that has had as many steps as the baseline and its fine-tuning."""
    run = study.run(variant)
    results = before_and_after_few_shots(study, run.model(), tuned_for="octobert")
    return results.assign(steps=run.trained_steps)


@experiment("brief_few_shot")
def teach_earlier_baselines(study: Study, variant: str) -> pd.DataFrame:
    """Evaluate the baseline after its briefest fine-tuning, and after its last cycle but one."""
    briefest = brief_fine_tuning_runs(study.profile, variant)[0].train(study)
    models = {briefest.trained_steps: briefest.model()}
    if cycles := study.run(variant).earlier_rounds():
        models[max(cycles)] = cycles[max(cycles)]
    return pd.concat(
        before_and_after_few_shots(study, model, tuned_for=variant).assign(fine_tuning=steps)
        for steps, model in models.items()
    )
