"""Carrying on a model's training on another corpus."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from octobert.baselines.detector import cache_for
from octobert.checkpoints.architectures import build_model, registered_code
from octobert.checkpoints.loading import load_model, save_model, tensors_hash
from octobert.core.cache import CacheKey
from octobert.core.code_hash import package_code
from octobert.core.errors import InputError
from octobert.core.settings import Profile
from octobert.core.storage import command_output, expand_path
from octobert.data.held_out import balanced, read_splits, tests_of
from octobert.data.readers.profiles import load_profile
from octobert.data.records import Caption, Cloze, clozes_key, content_hash
from octobert.few_shot.states import replay_clozes, with_replay, word_states
from octobert.inputs.tokens import Tokeniser, count_tokens
from octobert.metrics.evaluation import evaluate
from octobert.metrics.predictions import Prediction
from octobert.model.additions.taught_words import LanguagePrior, TeachableHead
from octobert.model.base import Model
from octobert.model.files import MODEL_FILE, saved_weights
from octobert.pipeline.variant_run import TRAINING_CODE
from octobert.training.loader import BatchLoader
from octobert.training.loop import Job, train
from octobert.training.run import Run, choose_folder, log_why_it_trains

VALIDATION_TESTS = 1000


class FineTuned(NamedTuple):
    file: Path
    run: Run
    step: int  # that of the best round
    new_words: list[str]
    split: str  # the one that the next two are of
    before: list[Prediction]
    after: list[Prediction]


def finetune(
    model: Model,
    corpus: str | Path,
    out: str | Path,
    steps: int | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> FineTuned:
    """Train a copy of the model for up to `steps`, and save the round that validates best.

    `overrides` change the recipe, `params/finetune.yml`. The same call resumes a stopped run.
    """
    if model.word_head.word_rows:
        raise InputError("Training would undo this model's taught words. Fine-tune, then `learn`.")
    out, (captions, validation, split, tests) = expand_path(out), _divide(corpus)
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
    key = CacheKey(inputs, code)
    folder = choose_folder(out / "runs" / str(key), profile.runtime.reuse_old)
    run, features = Run(folder, folder.name), cache_for(out / "cache", model.settings)
    with command_output(out / MODEL_FILE, "finetune") as scratch:
        if features and model.settings.sees:
            pictures = [c.picture for c in captions] + [t.picture for t in validation + tests]
            features.fill(pictures, model.device)
        before = evaluate(start, tests, features)
        if not run.finished:
            log_why_it_trains("the fine-tuned model", folder, key, out / "cache")
            BatchLoader(examples, profile, features).fill(model.device)
            train(Job("finetune", run, profile, examples, features, lambda: start, validation))
        tuned, released = load_model(run.model_file).to(model.device), profile.baselines
        after = evaluate(tuned, tests, features)
        prior = LanguagePrior(released.language_model.name, released.language_model.layers)
        clozes = replay_clozes(captions, profile.fast_mapping.experience)
        states = word_states(tuned, clozes, features, prior)
        save_model(with_replay(tuned, prior, states, counts), scratch)
    step = run.best_step(profile.training.round_ends)
    new_words = sorted(words - model.words) if model.words else []
    return FineTuned(out / MODEL_FILE, run, step, new_words, split, before, after)


def _divide(corpus: str | Path) -> tuple[list[Caption], list[Cloze], str, list[Cloze]]:
    """Return the training captions, the validation tests, and the split and tests to report on."""
    splits = read_splits(corpus)
    if not splits["val"]:
        spared = {*[*dict.fromkeys(caption.picture for caption in splits["train"])][::10]}
        splits["val"] = [caption for caption in splits["train"] if caption.picture in spared]
        splits["train"] = [caption for caption in splits["train"] if caption.picture not in spared]
    trained = {word for caption in splits["train"] for word in caption.text.split()[1:]}
    validation, tests = (
        [test for test in tests_of(held_out) if test.word in trained]
        for held_out in (splits["val"], splits["test"])
    )
    if not (validation and tests_of(splits["train"])):
        raise InputError(
            f"{corpus}: fine-tuning needs boxed phrases in train and in val, with a word in common"
        )
    chosen = balanced(validation, VALIDATION_TESTS)
    return splits["train"], chosen, "test" if tests else "val", tests or validation


def _recipe(
    model: Model, captions: int, steps: int | None, overrides: Mapping[str, Any] | None
) -> Profile:
    """Return `finetune.yml` for this model. A post-norm one keeps the paper's optimiser."""
    profile = load_profile("finetune").model_copy(update={"model": model.settings})
    training: dict[str, Any] = {"batch_size": min(profile.training.batch_size, captions)}
    if not model.settings.pre_norm:
        paper = load_profile("paper").training
        training |= paper.model_dump(include={"optimiser", "rate", "text_rate", "weights", "clip"})
    if not model.settings.text.cacheable:
        training["mask_patterns"] = None
    training |= {} if steps is None else {"steps": steps}
    changes = {"training": training, "runtime.device": model.device.type}
    return profile.changed(changes).changed(overrides or {})


def _extended(model: Model, met: Tensor, wanted: Tensor) -> Model:
    """Copy a model, with rows for the `wanted` token ids. One never `met` gets the mean row."""
    old, in_vocabulary = model.word_head, model.word_head.row_of.cpu() >= 0
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        vocabulary = (wanted | in_vocabulary).nonzero()[:, 0]
        new = build_model(model.settings, None if in_vocabulary.all() else vocabulary)
    weights, vocabulary = model.state_dict(), new.word_head.vocabulary
    for name in ("word_head.output.weight", "word_head.output.bias"):
        rows = weights[name].cpu()[old.row_of.cpu()[vocabulary]]
        rows[(wanted & ~met)[vocabulary]] = rows[met[vocabulary]].mean(dim=0)
        weights[name] = rows
    weights["word_head.vocabulary"] = vocabulary
    own = new.state_dict()
    if any(weights[name].shape != tensor.shape for name, tensor in own.items()):
        raise InputError("This model has embeddings for its own words alone, and can take no more")
    new.load_state_dict({name: weights[name] for name in own})
    return new.to(model.device)
