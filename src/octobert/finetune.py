"""Fine-tune a trained model on another corpus."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from octobert.baselines.detector import cache_for
from octobert.benchmark import split_by_training
from octobert.checkpoints.architectures import build_model, registered_code
from octobert.checkpoints.loading import load_model, save_model, tensors_hash
from octobert.core.cache import CacheKey
from octobert.core.code_hash import package_code
from octobert.core.devices import choose_device
from octobert.core.errors import InputError
from octobert.core.precision import feature_precision, name_of, training_precision
from octobert.core.settings import Profile
from octobert.core.storage import command_output, expand_path
from octobert.data.held_out import (
    balanced,
    evaluation_examples,
    evaluation_split,
    masked_words_of,
    read_splits,
)
from octobert.data.readers.profiles import load_profile
from octobert.data.records import Caption, Cloze, Notes, clozes_key, content_hash
from octobert.few_shot.states import replay_clozes, with_replay, word_states
from octobert.inputs.feature_cache import FeatureCache
from octobert.inputs.tokens import Tokeniser, count_tokens
from octobert.metrics.evaluation import evaluate
from octobert.metrics.predictions import Prediction
from octobert.metrics.scores import score
from octobert.model.additions.taught_words import LanguagePrior, TeachableHead
from octobert.model.base import Model
from octobert.model.files import MODEL_FILE, saved_weights
from octobert.pipeline.variant_run import TRAINING_CODE
from octobert.training.loader import BatchLoader
from octobert.training.loop import Job, train
from octobert.training.run import Run, choose_folder, log_why_it_trains

VALIDATION_EXAMPLES = 1000


class FineTuned(NamedTuple):
    """The result of `finetune`.

    Attributes:
        file: The saved model.
        run: The training run, whose `log()` holds the losses and validation scores.
        step: The step whose weights were saved. It is 0 if the starting weights were kept.
        new_words: The words of the training captions that the starting model had never seen.
        split: The split that `before` and `after` were computed on, `test` or `val`.
        before: The starting model's predictions for the examples that `evaluate` uses. A word that
            the model was never trained on has no `rank`, and counts as a wrong answer.
        after: The saved model's predictions for the same examples, in the same order.
    """

    file: Path
    run: Run
    step: int
    new_words: list[str]
    split: str
    before: list[Prediction]
    after: list[Prediction]


def finetune(
    model: Model,
    corpus: str | Path,
    out: str | Path,
    steps: int | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> FineTuned:
    """Fine-tune a copy of a model on a corpus, and save the weights that validate best.

    The starting weights are saved unchanged unless training lowers the validation log G-PPL without
    lowering G-HR@1. Repeating the call resumes an interrupted run.

    Args:
        model: The starting model, from `load_model`.
        corpus: A corpus in any format that `read_corpus` reads.
        out: A folder for the new model, its training runs and its cache.
        steps: The largest number of training steps. The default is 400.
        overrides: Changes to the settings in `params/finetune.yml`, such as `{"seed": 1}`.

    Returns:
        The saved model's file, and the predictions before and after fine-tuning.
    """
    if model.word_head.word_rows:
        raise InputError(
            "Fine-tuning would undo the words that `learn` taught this model. "
            "Fine-tune first, and teach the words afterwards."
        )
    out = expand_path(out)
    captions, validation, split, tests = _read(corpus)
    profile, tokeniser = _recipe(model, len(captions), steps, overrides), Tokeniser(model.settings)
    examples, head = tokeniser.examples(captions), model.word_head
    old_counts = torch.zeros(len(tokeniser), dtype=torch.long)
    old_counts[head.vocabulary.cpu()] = (
        head.experience.counts.cpu() if isinstance(head, TeachableHead) else 1
    )
    counts = old_counts + torch.from_numpy(count_tokens(examples, len(tokeniser)))
    words = {word for caption in captions for word in caption.text.split()}
    start = _extended(model, old_counts > 0, counts > 0)
    start.words = model.words and model.words | words
    validation = _choose_validation(start, validation, corpus)

    weights = tensors_hash(saved_weights(start))
    data = [(content_hash(c.picture), c.text, c.phrases) for c in captions], clozes_key(validation)
    inputs = {
        "the starting weights": weights,
        "the seed": profile.seed,
        "the model's settings": profile.model,
        "the training settings": profile.training,
        "the corpus": data,
    }
    code = package_code(*TRAINING_CODE, "finetune.py") | registered_code(model.settings)
    device, precision = choose_device(profile.runtime.device), profile.training.precision
    code["the precision"] = name_of(training_precision(precision, device))
    key = CacheKey(inputs, code)
    folder = choose_folder(out / "runs" / str(key), profile.runtime.reuse_old)
    run = Run(folder, folder.name)
    features = cache_for(out / "cache", model.settings, feature_precision(precision, device))
    with command_output(out / MODEL_FILE, "finetune") as scratch:
        if features and model.settings.sees:
            pictures = [c.picture for c in captions] + [t.picture for t in validation + tests]
            features.fill(pictures, model.device)
        before = _predict(model, tests, features)
        at_start = score(evaluate(start, validation, features))  # training changes `start`
        if not run.finished:
            log_why_it_trains("the fine-tuned model", folder, key, out / "cache")
            BatchLoader(examples, profile, features).fill(model.device)
            train(Job("finetune", run, profile, examples, features, lambda: start, validation))

        step = _best_step(run, profile, at_start)
        if step == 0:
            print("No step improved validation, so the starting weights are kept.", file=sys.stderr)
            save_model(model, scratch)
            return FineTuned(out / MODEL_FILE, run, 0, [], split, before, before)
        file = run.snapshot_file(step) if profile.training.rounds > 1 else run.model_file
        tuned, language_model = load_model(file).to(model.device), profile.baselines.language_model
        prior = LanguagePrior(language_model.name, language_model.layers)
        clozes = replay_clozes(captions, profile.fast_mapping.experience)
        tuned = with_replay(tuned, prior, word_states(tuned, clozes, features, prior), counts)
        after = _predict(tuned, tests, features)
        save_model(tuned, scratch)
    new_words = sorted(words - model.words) if model.words else []
    return FineTuned(out / MODEL_FILE, run, step, new_words, split, before, after)


def _read(corpus: str | Path) -> tuple[list[Caption], list[Cloze], str, list[Cloze]]:
    """Return the training captions, the validation examples, and the split and examples to test."""
    splits = read_splits(corpus)
    if not splits["val"]:
        photographs = list(dict.fromkeys(caption.picture for caption in splits["train"]))
        held_out = set(photographs[::10])
        splits["val"] = [caption for caption in splits["train"] if caption.picture in held_out]
        splits["train"] = [c for c in splits["train"] if c.picture not in held_out]
        print(
            f"The corpus has no val split, so {len(held_out):,} of its {len(photographs):,} "
            "training photographs are used for validation.",
            file=sys.stderr,
        )
    validation = masked_words_of(splits["val"], Notes())  # which is sampled further below
    if not (validation and masked_words_of(splits["train"], Notes())):
        raise InputError(f"{corpus}: fine-tuning needs phrases with boxes in both train and val")
    split = evaluation_split(splits, corpus)
    return splits["train"], validation, split, evaluation_examples(splits, corpus)


def _choose_validation(start: Model, examples: list[Cloze], corpus: str | Path) -> list[Cloze]:
    """Sample validation examples of the old and the new words, so that forgetting shows too."""
    seen = split_by_training(start, examples).get("seen")
    if not seen:
        raise InputError(
            f"{corpus}: fine-tuning cannot be validated, because no word of the val split's boxed "
            "phrases is in the training captions or known to the model"
        )
    if len(seen) < len(examples):
        print(
            f"Validation leaves out {len(examples) - len(seen):,} of {len(examples):,} examples, "
            "whose words are neither in the training captions nor known to the model.",
            file=sys.stderr,
        )
    return balanced(seen, VALIDATION_EXAMPLES)


def _predict(
    model: Model, examples: Sequence[Cloze], features: FeatureCache | None
) -> list[Prediction]:
    """Answer examples exactly as `benchmark.evaluate` does, but return them in their own order."""
    predictions: dict[Cloze, Prediction] = {}
    for split, members in split_by_training(model, examples).items():
        answers = evaluate(model, members, features, words=split == "seen")
        predictions.update(zip(members, answers, strict=True))
    return [predictions[example] for example in examples]


def _best_step(run: Run, profile: Profile, at_start: Mapping[str, float]) -> int:
    """Choose the step with the lowest validation loss, or 0 if none is better than the start.

    The loss can fall while accuracy falls too, so a step must also match the starting hit rate.
    """
    has_boxes = "g_hr@1_all" in at_start
    loss, hit_rate = ("log_g_ppl_all", "g_hr@1_all") if has_boxes else ("log_ppl", "hr@1")
    log = run.log().filter(profile.training.round_ends, axis=0)
    losses, hit_rates = log[f"val_{loss}"], log[f"val_{hit_rate}"]
    better = losses[(losses < at_start[loss]) & (hit_rates >= at_start[hit_rate])]
    return int(better.idxmin()) if len(better) else 0


def _recipe(
    model: Model, captions: int, steps: int | None, overrides: Mapping[str, Any] | None
) -> Profile:
    """Adapt `finetune.yml` to this model. A post-norm model keeps the paper's optimiser."""
    profile = load_profile("finetune").model_copy(update={"model": model.settings})
    training: dict[str, Any] = {"batch_size": min(profile.training.batch_size, captions)}
    if not model.settings.pre_norm:
        paper = load_profile("paper").training
        training |= paper.model_dump(include={"optimiser", "rate", "text_rate", "weights", "clip"})
    if model.settings.proposal_layers:  # most of its work is on the image, which captions can share
        training["captions_per_image"] = load_profile("shipped").training.captions_per_image
    if not model.settings.text.cacheable:
        training["mask_patterns"] = None
    training |= {} if steps is None else {"steps": steps}
    changes = {"training": training, "runtime.device": model.device.type}
    return profile.changed(changes).changed(overrides or {})


def _extended(model: Model, trained: Tensor, wanted: Tensor) -> Model:
    """Copy a model, and give the copy an output embedding for each `wanted` token id.

    A token that the model was not `trained` on starts from the mean of the trained embeddings.
    """
    old, in_vocabulary = model.word_head, model.word_head.row_of.cpu() >= 0
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        vocabulary = (wanted | in_vocabulary).nonzero()[:, 0]
        new = build_model(model.settings, None if in_vocabulary.all() else vocabulary)
    weights, vocabulary = model.state_dict(), new.word_head.vocabulary
    for name in ("word_head.output.weight", "word_head.output.bias"):
        rows = weights[name].cpu()[old.row_of.cpu()[vocabulary]]
        rows[(wanted & ~trained)[vocabulary]] = rows[trained[vocabulary]].mean(dim=0)
        weights[name] = rows
    weights["word_head.vocabulary"] = vocabulary
    own = new.state_dict()
    if any(weights[name].shape != tensor.shape for name, tensor in own.items()):
        raise InputError(
            "This model has input embeddings only for its own vocabulary, so it cannot be "
            "fine-tuned on a corpus with new words"
        )
    new.load_state_dict({name: weights[name] for name in own})
    return new.to(model.device)
