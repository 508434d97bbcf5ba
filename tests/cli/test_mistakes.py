"""Mistakes and accidents end in a run or in a plain message, and lose nothing."""

import errno
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from octobert import InputError, Lesson, Study, save_model, teach
from octobert.cli import main
from octobert.core.hub import load_tokenizer
from octobert.core.storage import ROOT
from octobert.data import Caption
from octobert.few_shot import Pair

TAUGHT = Path(__file__).parents[1] / "release_0_1" / "taught.safetensors"
LIMITS = {
    "seed": [0, 2**63 - 1, 2**63, -1],
    "name": ["2024-05-01", "a b", "../x"],
    "gova.seed": [2**63 - 1, 2**64],
    "gova.shots": [1, 10**6],
    "gova.seen_tests": [1, 10**6],
    "gova.max_moved": [0, 1],
    "gova.validation_images": [1, 10**6],
    "model.backbone.stage": [-6, -1, 5],
    "model.width": [4, 6, 8],
    "model.heads": [1, 32, 33],
    "model.queries": [1, 2],
    "model.stack": [1, 5],
    "model.positions": [8, 512, 513],
    "model.contrastive_width": [1],
    "model.dropout": [0.99, 1],
    "model.text.layers": [1, 13],
    "model.text.window": [0, 40],
    "model.box_rule": ["suppressed", "none"],
    "training.batch_size": [1, 10**6],
    "training.captions_per_image": [1, 10**6],
    "training.stop": [1e-9, 0],
    "training.mask_groundable": [0, 1],
    "training.mask_other": [0, 1],
    "training.mask_patterns": [1, 100, 101],
    "training.augmentation.shift": [100],
    "training.rate": [1e-30, 1e30, ".inf"],
    "training.temperature": [1e-30],
    "training.warmup": [0, 1],
    "training.decay": [0, 1],
    "runtime.micro_batch": [1, 10**6],
}


@pytest.mark.parametrize("draw", range(16))
def test_settings_near_their_limits_run_or_are_refused_in_a_line(
    new_study, monkeypatch, capsys, draw
):
    rng = random.Random(draw)
    chosen = [f"--set={key}={rng.choice(LIMITS[key])}" for key in rng.sample(sorted(LIMITS), 3)]
    monkeypatch.setattr("octobert.pipeline.few_shot_learner.teachable", lambda _: None)
    status = main(
        ["train", "--profile=smoke", f"--out={new_study().out}", "--set=training.steps=2", *chosen]
    )
    printed = capsys.readouterr()
    assert "model: " in printed.out if status == 0 else printed.err.count("octobert: ") == 1


def test_a_profile_named_like_a_date_and_a_number_for_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("2024-05-01.yml").write_text("extends: smoke")
    study = Study("2024-05-01.yml", out=2024)
    assert (study.profile.name, study.out) == ("2024-05-01", tmp_path.resolve() / "2024")


@pytest.mark.parametrize(
    ("word", "mentions_left_or_right"), [("leftmost", True), ("far-Right", True), ("bright", False)]
)
def test_a_side_inside_a_word_forbids_mirroring(smoke, word, mentions_left_or_right):
    caption = Caption(smoke.gova.shots[0].picture, f"The {word} cup .", ())
    assert (
        smoke.dataset.tokeniser.examples([caption])[0].mentions_left_or_right
        == mentions_left_or_right
    )


def test_teaching_names_a_token_outside_the_vocabulary(smoke):
    lesson = Lesson([Pair(smoke.gova.shots[0].picture, "A volcano .")], 2, 1e-3, 1.0)
    with pytest.raises(InputError, match="has the token 'volcano'"):
        teach(smoke.run().untrained(), lesson, smoke.profile, smoke.features)


def test_model_files_follow_the_umask(smoke, tmp_path):
    before = os.umask(0o002)
    try:
        save_model(smoke.run().untrained(), tmp_path / "model.safetensors")
    finally:
        os.umask(before)
    assert (tmp_path / "model.safetensors").stat().st_mode & 0o777 == 0o664


def test_a_full_disk_during_learn_is_named_and_leaves_no_half_model(tmp_path, monkeypatch, capsys):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    Image.new("RGB", (64, 64)).save(tmp_path / "a.png")
    (lesson := tmp_path / "a.jsonl").write_text(json.dumps({"image": "a.png", "caption": "A dax."}))
    monkeypatch.setattr(os, "fsync", full)
    assert main(["learn", "dax", str(lesson), f"--model={TAUGHT}", f"--out={tmp_path}/new"]) == 1
    assert "No space left" in capsys.readouterr().err and not list(tmp_path.glob("new/*"))


FAILING_WORKER = """
import sys
from octobert import Study
from octobert.training import BatchLoader
BatchLoader.__getitem__ = lambda *_: 1 / 0
Study("smoke", out=sys.argv[1], overrides={"runtime.workers": 1}).train()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the worker must be a fork")
def test_an_error_in_a_loaders_worker_ends_the_process(new_study):
    command = [sys.executable, "-c", FAILING_WORKER, new_study().out]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 1 and "ZeroDivisionError" in done.stderr


def test_run_works_through_a_link_and_keeps_the_environment_when_a_build_fails(tmp_path):
    (clone := tmp_path / "clone").mkdir()
    for name in ("run", "environment.yml", "environment.lock", "pyproject.toml"):
        (clone / name).write_bytes((ROOT / name).read_bytes())
    (tmp_path / "link").symlink_to(clone / "run")
    python = clone / ".environment" / "bin" / "python"
    (tmp_path / "python").write_text('#!/bin/sh\necho "path=$PYTHONPATH"\n')
    (tmp_path / "micromamba").write_text(
        f'#!/bin/sh\necho "$@"\nmkdir -p "{python.parent}"\n'
        f'[ -z "$FAIL" ] && cp "{tmp_path}/python" "{python}"'
    )
    for name in ("python", "micromamba"):
        (tmp_path / name).chmod(0o755)

    def run(**variables):
        base = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PYTHONPATH": "other"}
        command = ["bash", tmp_path / "link", "python"]
        return subprocess.run(command, env=base | variables, capture_output=True, text=True)

    assert run().stdout == "path=\n"
    (clone / "environment.yml").write_text("changed")
    assert run(FAIL="1").returncode and python.exists()
    assert run(CONDA_OVERRIDE_CUDA="12").stderr.count("environment.yml") == 1  # not the CPU's lock


FEW_FILES = """
import resource, sys
from octobert import Study
resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
changes = {"runtime.workers": 1, "experiments.short": 1}
assert Study("smoke", out=sys.argv[1], overrides=changes).train("detect-and-recognize").finished
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the worker must be a fork")
def test_a_loaders_worker_keeps_no_file_open_for_each_picture(new_study):
    subprocess.run([sys.executable, "-c", FEW_FILES, new_study().out], check=True, timeout=300)


def test_a_model_on_the_disk_loads_whatever_the_proxy(smoke, monkeypatch):
    assert smoke.dataset.tokeniser and smoke.features  # so that both are on the disk
    monkeypatch.setattr("huggingface_hub.utils._http._GLOBAL_CLIENT", None)
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:9")
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("it asked the network"))
    assert load_tokenizer.__wrapped__(smoke.profile.model.text.name).mask_token == "<mask>"
    assert smoke.run().untrained()
