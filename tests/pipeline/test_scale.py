"""What stands between a user and a run of the paper's size."""

import json

import pytest
import torch
import transformers

from octobert import InputError, Study, load_profile
from octobert.checkpoints.architectures import build_model
from octobert.cli import main
from octobert.core.hub import load_transformer
from octobert.experiments.plan import planned_runs
from octobert.pipeline.variant_run import check_duration
from octobert.record import record


@pytest.fixture
def no_downloads(monkeypatch):
    """Time a small model in place of the paper's, and download no ResNet-50."""
    small = load_profile("paper-smoke").model
    monkeypatch.setattr("octobert.pipeline.variant_run.build_model", lambda _: build_model(small))
    for module in ("reproduce", "pipeline.variants"):
        monkeypatch.setattr(f"octobert.{module}.check_backbone", lambda *_: None)


@pytest.mark.skipif(torch.cuda.is_available(), reason="is about a machine with no GPU")
@pytest.mark.parametrize("command", ["train", "reproduce", "record"])
def test_paper_on_a_cpu_is_refused_before_the_data_is_read(command, tmp_path, capsys, no_downloads):
    assert main([command, "--profile=paper", f"--data={tmp_path}", f"--out={tmp_path}/out"]) == 2
    assert "days on this CPU" in (error := capsys.readouterr().err) and "--device cpu" in error


def test_a_trial_or_a_cpu_that_was_asked_for_goes_on(capsys, no_downloads):
    check_duration(load_profile("paper", {"training": {"steps": 3, "batch_size": 2}}))
    assert not capsys.readouterr().err
    check_duration(load_profile("paper", {"runtime.device": "cpu", "name": "asked"}))
    assert "asked would take roughly" in capsys.readouterr().err


@pytest.mark.parametrize(
    "command",
    ["reproduce", "record", "train", "bench", "predict", "learn w f --out o"]
    + ["evaluate --benchmark b --data d"],
)
def test_every_command_that_runs_a_model_takes_a_device(command, capsys):
    assert main([*command.split(), "--device=tpu"]) == 2
    assert "'tpu' is not one of" in capsys.readouterr().err


def test_paper_smoke_has_the_papers_switches():
    def switches(profile):
        model, training = profile.model, profile.training
        return [
            model.model_dump(include={"backbone", "pre_norm", "anchored", "vocabulary", "dropout"}),
            model.text.model_dump(include={"name", "pretrained", "frozen", "window"}),
            training.model_dump(include={"optimiser", "weights", "mask_patterns", "warmup"}),
            (model.image.square, training.augmentation.crop, profile.gova.strict),
            (bool(training.drops), bool(profile.runtime.workers)),
        ]

    assert switches(load_profile("paper-smoke")) == switches(load_profile("paper"))


def test_the_papers_wiring_goes_through_its_tests_and_lessons(tmp_path):
    study = Study("paper-smoke", out=tmp_path)
    done = record(study, only=["octobert", "answers", "multi_class", "acquisition"])
    assert {"answers", "multi_class", "acquisition"} <= {experiment for experiment, _, _ in done}
    rates = study.run().log()["rate"]
    assert rates.iloc[-1] == pytest.approx(rates.iloc[0] / 100)


def test_the_plan_lists_the_runs_that_a_study_then_makes(new_study, capsys):
    study = new_study({"training.steps": 20})
    command = ["reproduce", "--plan", "--json", "--profile=smoke", "--set=training.steps=20"]
    assert main([*command, f"--out={study.out}"]) == 0
    runs = json.loads(capsys.readouterr().out)["runs"]
    assert not any(run["done"] for run in runs) and not (study.out / "models").exists()

    record(study, only=["octobert", "onset", "shorter"])
    done = planned_runs(study.profile, study).query("done")
    assert len(done) == len(list(study.out.glob("models/*"))) == 5
    assert done["steps"].tolist() == [4, 4, 3, 2, 1]


def test_a_hub_model_loads_in_float32_and_must_have_its_weights(tmp_path):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 9}
    body = transformers.RobertaModel(transformers.RobertaConfig(**sizes), add_pooling_layer=False)
    body.half().save_pretrained(tmp_path)
    assert load_transformer(str(tmp_path), True).dtype == torch.float32
    with pytest.raises(InputError, match="lacks . of the weights .* such as lm_head"):
        load_transformer(str(tmp_path), True, kind=transformers.AutoModelForMaskedLM)
