"""The package as a user gets it: built into a wheel, installed, and run from another folder."""

import json
import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from octobert import InputError, write_lines
from octobert.checkpoints.loading import SHIPPED
from octobert.core.storage import ROOT
from octobert.pipeline.notebooks import find_notebooks


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The wheel is built from a copy, so that no `build/` is left in the checkout."""
    work = tmp_path_factory.mktemp("wheel")
    for name in ("src", "notebooks", "params", "figures", "docs"):
        shutil.copytree(ROOT / name, work / name, ignore=shutil.ignore_patterns("*.egg-info"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, work)
    pip, offline = [sys.executable, "-m", "pip", "--quiet"], ["--no-deps", "--no-index"]
    subprocess.run([*pip, "wheel", *offline, "--no-build-isolation", "."], cwd=work, check=True)
    (wheel,) = work.glob("*.whl")
    subprocess.run([*pip, "install", *offline, "--target", work / "site", wheel], check=True)
    return work / "site"


def octobert(site, folder, *arguments, **variables):
    command = [sys.executable, site / "bin" / "octobert", "--json", *arguments]
    environment = os.environ | {"PYTHONPATH": str(site)} | variables
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_the_wheel_holds_every_module_notebook_and_profile(site):
    def files(folder):
        kinds = (".py", ".ipynb", ".yml", ".csv", ".md", ".jpg", ".jsonl", ".css", ".safetensors")
        return {p.relative_to(folder) for p in folder.rglob("[!.]*") if p.suffix in kinds}

    assert files(ROOT / "src" / "octobert") <= files(site / "octobert")
    assert files(ROOT / "params") == files(site / "octobert" / "params")
    assert len([*site.glob("octobert/notebooks/**/*.ipynb")]) == len(find_notebooks())
    assert SHIPPED.stat().st_size < 40e6


def test_it_reproduces_into_the_callers_folder(site, tmp_path):
    done = octobert(site, tmp_path, "reproduce", "--profile", "smoke", "--only", "00")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "runs" / "smoke" / "figures" / "table_5.csv").exists()
    assert (tmp_path / "runs" / "smoke" / "report" / "docs" / "glossary.html").exists()


def test_it_recomputes_the_recorded_study_with_no_data_and_no_network(site, tmp_path):
    arguments = ["reproduce", "--profile=flickr-cpu", "--only=03"]
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    done = octobert(site, tmp_path, *arguments, **offline)
    assert done.returncode == 0 and "trains nothing" in done.stderr, done.stderr
    assert not (tmp_path / "runs" / "flickr-cpu" / "models").exists()
    ours, committed = (
        pd.read_csv(root / "word_classes.csv")
        for root in (tmp_path / "runs/flickr-cpu/figures", ROOT / "figures/flickr-cpu")
    )
    pd.testing.assert_frame_equal(ours, committed, rtol=1e-3)


def test_it_predicts_with_the_shipped_model(site, tmp_path):
    done = octobert(site, tmp_path, "predict", "sample", "A woman wearing a <mask>.")
    assert done.returncode == 0, done.stderr
    answer = json.loads(done.stdout)
    assert {"hat", "cap"} & {own["word"] for own in answer["words"]}
    assert answer["boxes"][0][3] < 350  # the photograph is 600 pixels high


def test_it_fine_tunes_and_runs_trials_with_no_tagger(site, smoke, tmp_path):
    (tmp_path / "spacy.py").write_text("raise ImportError")  # the wheel does not bring it
    hidden = {"PYTHONPATH": os.pathsep.join([str(site), str(tmp_path)])}
    write_lines(smoke.captions[:48], tmp_path / "corpus.jsonl")
    (tmp_path / "trials.csv").write_text("image,caption,word\n,A <mask> dog.,red")
    for command in (
        "finetune corpus.jsonl --out mine --steps 2 --set fast_mapping.experience=100",
        "predict --items trials.csv --out results.csv --model mine",
    ):
        done = octobert(site, tmp_path, *command.split(), **hidden)
        assert done.returncode == 0, done.stderr
    assert pd.read_csv(tmp_path / "results.csv")["surprisal"].item() > 0


@pytest.mark.parametrize("kind", ["timm", "transformers", "tokenizer"])
def test_with_no_network_and_no_cache_the_error_says_what_to_download(
    smoke, monkeypatch, tmp_path, kind
):
    from huggingface_hub import constants

    from octobert.core.hub import load_tokenizer
    from octobert.inputs import Backbone

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    name = {"timm": "timm/resnet18.a1_in1k", "transformers": "facebook/dinov2-small"}.get(
        kind, "FacebookAI/roberta-base"
    )
    with pytest.raises(InputError, match=f"run `hf download {name} --revision"):
        if kind == "tokenizer":
            load_tokenizer.__wrapped__(name)
        Backbone(smoke.profile.model.backbone.model_copy(update={"name": name}))
