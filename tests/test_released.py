"""The paths for a released ViLT and Grounding DINO, on tiny models with random weights."""

import math

import pytest
import torch
import transformers as hf

from octobert import InputError
from octobert.baselines import dino_boxes, vilt_words
from octobert.data import Caption, Cloze

CPU = torch.device("cpu")
BERT = {
    "num_hidden_layers": 1,
    "hidden_size": 32,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}


def save_tiny_models(folder):
    torch.manual_seed(0)
    tokenizer = hf.AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
    vilt = hf.ViltForMaskedLM(hf.ViltConfig(**BERT, image_size=64, tie_word_embeddings=False))
    # Whatever it is shown, it gives "dog" a half and every other token an even share of the rest.
    head = vilt.mlm_score.decoder
    head.weight.data.zero_(), head.bias.data.zero_()
    head.bias.data[tokenizer.convert_tokens_to_ids("dog")] = math.log(len(tokenizer) - 1)
    vilt.save_pretrained(folder / "vilt")
    pictures = hf.ViltImageProcessor(size={"shortest_edge": 64})
    hf.ViltProcessor(pictures, tokenizer).save_pretrained(folder / "vilt")

    swin = hf.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_indices=[2, 3, 4])
    config = hf.GroundingDinoConfig(
        backbone_config=swin,
        text_config=hf.BertConfig(**BERT),
        d_model=32,
        encoder_layers=1,
        decoder_layers=2,
        encoder_ffn_dim=32,
        decoder_ffn_dim=32,
        num_queries=5,
    )
    hf.GroundingDinoForObjectDetection(config).save_pretrained(folder / "dino")
    pictures = hf.GroundingDinoImageProcessor(size={"shortest_edge": 128, "longest_edge": 128})
    hf.GroundingDinoProcessor(pictures, tokenizer).save_pretrained(folder / "dino")
    return str(folder / "vilt"), str(folder / "dino")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save_tiny_models(tmp_path_factory.mktemp("released"))


@pytest.fixture
def tests(smoke):
    first = smoke.gova.seen_tests[0]
    long = "and a tree " * 100
    far = Cloze(
        Caption(first.picture, f"{long}dog {long}", ()), len(long), len(long) + 3, first.boxes
    )
    return [first.filled("dog"), first.filled("crosswalk"), far]


def test_vilt_scores_the_hidden_word_even_past_its_length_limit(tiny, tests):
    dog, split, far = vilt_words(tiny[0], tests, CPU)
    assert (dog.rank, dog.guess, dog.boxes) == (1, "dog", None)
    assert dog.log_prob == pytest.approx(math.log(0.5), abs=1e-3) == far.log_prob
    assert split.log_prob == pytest.approx(math.log(0.5 / 30_521), abs=1e-3)


def test_grounding_dino_gives_boxes_for_a_word_and_for_a_gap(tiny, tests):
    found = dino_boxes(tiny[1], [*tests, tests[0].filled("<mask>")], CPU)
    for prediction in found:
        assert prediction.rank is None and 1 <= len(prediction.boxes) <= 5
        assert all(0 <= corner <= 64 for box in prediction.boxes for corner in box)
    assert found[0].boxes != found[1].boxes  # it reads the caption


def test_grounding_dino_reads_a_caption_as_ending_in_a_full_stop(tiny, tests):
    picture, boxes = tests[0].picture, tests[0].boxes
    same = [Cloze(Caption(picture, text, ()), 2, 5, boxes) for text in ("A dog", "A dog .")]
    bare, stopped = dino_boxes(tiny[1], same, CPU)
    assert bare.boxes == stopped.boxes


def test_a_model_of_the_wrong_kind_is_named(tiny, tests):
    with pytest.raises(
        InputError, match="is a vilt model, and this baseline takes a grounding-dino"
    ):
        dino_boxes(tiny[0], tests, CPU)
