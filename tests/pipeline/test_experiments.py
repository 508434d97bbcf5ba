"""A profile's own variants, classes and backbones, and tables over several seeds."""

import re

import pandas as pd
import pytest
import torch
import transformers

from octobert import InputError, Study
from octobert.cli import main
from octobert.core.storage import ROOT
from octobert.inputs import Backbone


def test_the_example_in_the_docs_gets_rows_and_differences_over_two_seeds(
    new_study, tmp_path, monkeypatch
):
    monkeypatch.setattr("octobert.reproduce.write_report", lambda *_: None)
    page = (ROOT / "docs" / "howto-add-an-experiment.md").read_text()
    for name in ("mine.py", "mine.yml"):
        (text,) = re.findall(rf"(?s)```\w+\n(# {name}\n.*?)```", page)
        (tmp_path / name).write_text(text.replace("extends: demo", "extends: smoke"))
    out, profile = new_study().out, tmp_path / "mine.yml"
    command = ["reproduce", f"--profile={profile}", f"--out={out}", "--set=training.steps=4"]
    assert main([*command, "--only=03", "--seeds=0,1"]) == 0

    table, differences = (
        pd.read_csv(out / name).query("source == 'mine' and split == 'seen'").set_index("model")
        for name in ("figures/table_1.csv", "figures/variants.csv")
    )
    assert set(table["seeds"]) == {2}
    assert list(differences.index) == ["sparse-masks", "small-boxes"]
    gap = table.loc["sparse-masks", "log_ppl"] - table.loc["octobert", "log_ppl"]
    assert differences.loc["sparse-masks", "log_ppl"] == pytest.approx(gap, abs=1e-3)
    assert pd.read_csv(out / "figures" / "effects.csv")["seeds"].tolist() == [2]

    study = Study(profile, out=out, overrides={"training.steps": 4})
    assert study.run("small-boxes").log()["area"].gt(0).all()
    (tmp_path / "mine.py").write_text((tmp_path / "mine.py").read_text().replace(".prod(", ".sum("))
    study = Study(profile, out=out, overrides={"training.steps": 4})
    assert not study.run("small-boxes").finished


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("without-g", {"seed": 1}, "has a row of that name"),
        ("wrong-image", {"seed": 1}, "has a row of that name"),
        ("without-g-short", {"seed": 1}, "has a row of that name"),
        ("best-region", {"seed": 1}, "has a row of that name"),
        ("mine", {"training.stepz": 1}, "variants.mine: .*training.stepz: no such setting"),
        ("mine", {"model.vocabulary": "tokenizer"}, "must keep the tokenizer"),
        ("mine", {"model.backbone.stage": 9}, "no feature map at stage 9"),
        ("mine", {"model.backbone.name": "timm/nothing"}, "timm has no such model"),
    ],
)
def test_a_variant_that_cannot_work_is_refused_before_any_work(tmp_path, name, changes, message):
    study = Study("smoke", out=tmp_path / "out", overrides={f"variants.{name}.changes": changes})
    with pytest.raises(InputError, match=message):
        study.train(name)
    assert not study.out.exists()


def test_the_experiment_in_the_docs_is_measured(new_study):
    page = (ROOT / "docs" / "howto-add-an-experiment.md").read_text()
    (code,) = re.findall(r"(?s)```python\n([^`]*@experiment.*?)```", page)
    names = {"__name__": "example", "brief": new_study({"training.steps": 2})}
    exec(code.replace('Study("demo")', "brief"), names)
    assert set(names["table"]["model"]) == {"octobert", "without-o"} and "word" in names["table"]


SMALL = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 16}


@pytest.mark.parametrize(
    ("kind", "sizes", "shape"),
    [
        ("ViT", SMALL, (4, 6, 8)),
        ("CLIPVision", SMALL, (4, 6, 8)),
        ("ResNet", {"hidden_sizes": [8, 16], "depths": [1, 1]}, (8, 12, 16)),
        ("Swin", {"embed_dim": 8, "depths": [1, 1], "num_heads": [2, 2]}, (8, 12, 16)),
    ],
)
def test_a_transformers_backbone_has_its_own_layout_and_statistics(
    smoke, tmp_path, kind, sizes, shape
):
    config = getattr(transformers, f"{kind}Config")(**sizes)
    getattr(transformers, f"{kind}Model")(config).save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text('{"image_mean": [0.5, 0.5, 0.5]}')
    changes = {"name": str(tmp_path), "colour_bins": 0}
    backbone = Backbone(smoke.profile.model.backbone.model_copy(update=changes))
    assert backbone(torch.zeros(1, 64, 96, 3, dtype=torch.uint8)).shape[1:] == shape
    assert backbone.mean.flatten().tolist() == [0.5] * 3


def test_timms_swin_is_read_channels_last(smoke):
    changes = {"name": "timm/swin_tiny_patch4_window7_224", "pretrained": False, "stage": 0}
    backbone = Backbone(smoke.profile.model.backbone.model_copy(update=changes))
    assert backbone(torch.zeros(1, 64, 64, 3, dtype=torch.uint8)).shape == (1, 56, 56, 96 + 27)
