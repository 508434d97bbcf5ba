"""What release 0.1 offered and stored. That release's code wrote `release_0_1/`."""

import json
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import yaml

import octobert
from octobert.model import octobert as network
from octobert.predict import predict, sample_photograph
from octobert.storage import fingerprint

FILES = Path(__file__).parent / "release_0_1"
THEN = json.loads((FILES / "answers.json").read_text())


def test_every_public_function_and_class_imports_from_its_old_module():
    modules = [line.split() for line in (FILES / "names.txt").read_text().splitlines()]
    lost = [
        f"{module}.{name}"
        for module, *names in modules
        for name in names
        if not callable(getattr(import_module(f"octobert.{module}"), name, None))
    ]
    assert len(modules) > 80 and not lost


@pytest.mark.parametrize("name", THEN["answers"])
def test_its_models_give_the_same_answers(name, monkeypatch):
    monkeypatch.setattr(network, "MIN_ON_MASK", 0)  # so that every query's box is compared
    monkeypatch.setattr(network, "MAX_NO_OBJECT", 1)
    model, then = octobert.load_model(f"{FILES}/{name}.safetensors"), THEN["answers"][name]
    now = predict(model, sample_photograph(), "A woman in a <mask>.")
    assert now.words == [(w["word"], pytest.approx(w["prob"], rel=1e-3)) for w in then["words"]]
    assert len(now.boxes) == 3 and np.allclose(now.boxes, then["boxes"], atol=0.1)


def test_its_predictions_get_the_same_scores():
    predictions = octobert.read_predictions(f"{FILES}/predictions.jsonl")
    assert octobert.score(predictions) == pytest.approx(THEN["scores"])


def test_its_finished_run_is_found_unless_the_data_differs(new_study):
    study = new_study(THEN["overrides"])
    saved = yaml.safe_load((FILES / "settings.yml").read_text())
    key = fingerprint(saved["seed"], saved["model"], saved["training"], study.data_key, None)
    shutil.copytree(FILES, folder := study.out / "models" / f"octobert-{key}")
    assert study.train().folder == folder
    assert not new_study(THEN["overrides"] | {"gova.seed": 1}).run().finished
