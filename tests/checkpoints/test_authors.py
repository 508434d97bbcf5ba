"""The `paper` model against what the authors' code computes from the same seeded weights."""

import json
import runpy

import numpy as np
import pytest
import torch

from octobert import InputError, load_model, load_profile
from octobert.checkpoints import loading
from octobert.data import Caption, Phrase, Picture, open_image
from octobert.inputs import Masked, Tokeniser, collate
from octobert.inputs.pixels import View, read_pixels
from octobert.metrics.evaluation import run_model
from octobert.model import Output, compute_losses, count_targets


@pytest.fixture(scope="module")
def model(authors_folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("authors") / "plain_model.pth"
    torch.save(runpy.run_path(authors_folder / "make_checkpoint.py")["checkpoint"](0), path)
    model = load_model(path)
    path.unlink()
    return model


@pytest.fixture(scope="module")
def parity(authors_folder):
    return json.loads((authors_folder / "parity.json").read_text())


@pytest.fixture(scope="module")
def batch(model, parity, authors_folder):
    path = authors_folder / parity["image"]
    width, height = open_image(path).size
    picture = Picture("parity", path, width, height, "test")
    boxes = np.array(parity["gold_boxes_xyxy_pixels"]) / ([width, height] * 2)
    spans = parity["gold_character_spans"]
    phrases = [Phrase(*span, (tuple(box),)) for box, (span,) in zip(boxes, spans, strict=True)]
    tokeniser = Tokeniser(model.settings)
    (example,) = tokeniser.examples([Caption(picture, parity["caption"], tuple(phrases))])
    assert example.ids.tolist() == parity["input_ids"]
    item = Masked(example, example.ids, example.ids == tokeniser.mask_id)
    return collate([item], [read_pixels(picture, View(height, width))], [0], tokeniser.pad_id)


@pytest.fixture(scope="module")
def output(model, batch):
    return run_model(model, batch)


def test_boxes_and_log_probabilities_match(output, batch, parity):
    top = output.word_logits[0].log_softmax(dim=-1).topk(5)
    assert top.indices.tolist() == parity["mask_top5_ids"]
    for name, ours in {
        "mask_top5_log_probs": top.values,
        "boxes_cxcywh": output.boxes[-1, 0],
        "log_prob_no_object": output.no_object_log_probs[-1, 0],
        "log_prob_mask_position": output.token_log_probs[-1, 0, :, batch.masked_positions[0]],
    }.items():
        assert ours.numpy() == pytest.approx(np.array(parity[name]), abs=1e-4), name


@pytest.mark.parametrize(("layer", "suffix"), [(0, "_0"), (1, "_1"), (2, "_2"), (3, "")])
def test_each_layers_losses_match(model, output, batch, parity, layer, suffix):
    one = Output(output.word_logits, *(part[layer : layer + 1] for part in output[1:5]))
    settings = load_profile("paper").training
    ours = compute_losses(one, batch, model.word_head.row_of, settings, count_targets([batch]))
    names = {"position": "ce", "l1": "bbox", "giou": "giou", "contrastive": "contrastive_align"}
    for name, theirs in names.items():
        expected = parity["unweighted_losses"][f"loss_{theirs}{suffix}"]
        assert ours[name].item() == pytest.approx(expected, abs=1e-3), name


def test_the_parameter_count_is_the_authors_less_the_heads_that_they_never_use(
    model, authors_folder
):
    layout = json.loads((authors_folder / "layout.json").read_text())["tensors"]
    unused = ("pooler", "mvm_head", "learnt_vision", "position_ids", "mlm_head.bias", "backbone")
    theirs = sum(np.prod(v) for k, v in layout.items() if not any(part in k for part in unused))
    assert sum(p.numel() for p in model.parameters() if p.requires_grad) == theirs


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    torch.save({"model": {}, "args": Trap(tmp_path / "ran")}, tmp_path / "model.pth")
    with pytest.raises(InputError, match="model.pth: not loaded"):
        load_model(tmp_path / "model.pth")
    assert not (tmp_path / "ran").exists()


def test_a_hub_name_asks_for_the_authors_file_and_a_mistyped_path_asks_for_nothing(monkeypatch):
    monkeypatch.setattr(loading, "hf_hub_download", lambda repository, file: f"{repository}:{file}")
    assert str(loading.locate_model("lab/octobert")) == "lab/octobert:plain_model.pth"
    assert str(loading.locate_model("lab/octobert/b.pth")) == "lab/octobert:b.pth"
    for path in ("models/plain_model.pth", "./plain_model.pth", "/no/such/model"):
        with pytest.raises(InputError, match="no such file"):
            loading.locate_model(path)
