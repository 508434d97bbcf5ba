"""Each kind of released model, as a tiny one with random weights."""

import json
import math

import numpy as np
import pytest
import torch
import transformers as hf

from octobert import InputError, write_lines
from octobert.baselines.released import ask_released
from octobert.cli import main
from octobert.core.hub import from_pretrained, load_config, load_tokenizer
from octobert.core.storage import ROOT
from octobert.data import Caption, Cloze, open_image
from octobert.experiments import evaluate_released_models

CPU, ROBERTA = torch.device("cpu"), "FacebookAI/roberta-base"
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

    owl = hf.OwlViTConfig(
        text_config=BERT, vision_config=BERT | {"image_size": 64}, projection_dim=32
    )
    hf.OwlViTForObjectDetection(owl).save_pretrained(folder / "owl")
    processor = from_pretrained(hf.AutoProcessor, "google/owlvit-base-patch32")
    processor.image_processor.size = {"height": 64, "width": 64}
    processor.save_pretrained(folder / "owl")

    config = load_config("HuggingFaceTB/SmolVLM-256M-Instruct")
    config.vision_config.update(BERT)
    config.text_config.update(BERT | {"num_key_value_heads": 2, "head_dim": 16})
    hf.AutoModelForImageTextToText.from_config(config).save_pretrained(folder / "chat")
    processor = from_pretrained(hf.AutoProcessor, "HuggingFaceTB/SmolVLM-256M-Instruct")
    processor.save_pretrained(folder / "chat")
    return {name: str(folder / name) for name in ("vilt", "dino", "owl", "chat")}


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


@pytest.fixture
def ask(tiny, tmp_path):
    def ask(kind, tests):
        role = "localiser" if kind in ("dino", "owl") else "producer"
        return ask_released(tiny.get(kind, kind), role, tests, tmp_path, CPU)

    return ask


def test_vilt_scores_the_hidden_word_even_past_its_length_limit(ask, tests):
    dog, split, far = ask("vilt", tests)
    assert (dog.rank, dog.guess, dog.boxes) == (1, "dog", None)
    assert dog.log_prob == pytest.approx(math.log(0.5), abs=1e-3) == far.log_prob
    assert split.log_prob == pytest.approx(math.log(0.5 / 30_521), abs=1e-3)


def test_grounding_dino_gives_boxes_for_a_word_and_for_a_gap(ask, tests):
    found = ask("dino", [*tests, tests[0].filled("<mask>")])
    for prediction in found:
        assert prediction.rank is None and 1 <= len(prediction.boxes) <= 5
        assert all(0 <= corner <= 64 for box in prediction.boxes for corner in box)
    assert found[0].boxes != found[1].boxes  # it reads the caption


def test_grounding_dino_reads_a_caption_as_ending_in_a_full_stop(ask, tests):
    picture, boxes = tests[0].picture, tests[0].boxes
    same = [Cloze(Caption(picture, text, ()), 2, 5, boxes) for text in ("A dog", "A dog .")]
    bare, stopped = ask("dino", same)
    assert bare.boxes == stopped.boxes


def test_a_masked_language_model_agrees_with_transformers_pipeline(ask, tests):
    test = Cloze(Caption(tests[0].picture, "A man walks his dog .", ()), 16, 19, tests[0].boxes)
    fill = hf.pipeline(
        "fill-mask",
        from_pretrained(hf.AutoModelForMaskedLM, ROBERTA),
        tokenizer=load_tokenizer(ROBERTA),
    )
    (ours,), (theirs,) = ask(ROBERTA, [test]), fill(test.prompt, targets=[" dog"])
    assert (ours.rank, ours.guess) == (1, "dog")
    assert ours.log_prob == pytest.approx(math.log(theirs["score"]), abs=1e-3)


def test_a_chat_model_that_sees_a_picture_once_answers_as_if_asked_afresh(ask, tiny, tests):
    test, answer = tests[1], ask("chat", tests[:2])[1]
    model = hf.AutoModelForImageTextToText.from_pretrained(tiny["chat"], dtype=torch.float32)
    processor = hf.AutoProcessor.from_pretrained(tiny["chat"], do_image_splitting=False)
    content = [
        {"type": "image"},
        {"type": "text", "text": "Describe this picture in one sentence."},
    ]
    chat = processor.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True
    )
    text = f"{chat} {test.caption.text[: test.end]}"
    inputs = processor(text=text, images=[open_image(test.picture.path)], return_tensors="pt")
    word = processor.tokenizer(" crosswalk", add_special_tokens=False).input_ids
    log_probs = model(**inputs).logits[0, -len(word) - 1 : -1].log_softmax(dim=-1)
    expected = log_probs[range(len(word)), word].mean().item()
    assert len(word) > 1 and answer.log_prob == pytest.approx(expected, abs=1e-4)


def save_chat_model(folder, family, template):
    """Save a tiny LLaVA-NeXT, which crops its image, or Gemma 3, which has a sliding window."""
    names = {"image_token": "<image>", "boi_token": "<boi>", "eoi_token": "<eoi>"}
    tokenizer = from_pretrained(hf.AutoTokenizer, ROBERTA, extra_special_tokens=names)
    text = BERT | {"vocab_size": len(tokenizer), "num_key_value_heads": 2, "head_dim": 16}
    vision, size = BERT | {"image_size": 32, "patch_size": 16}, {"height": 32, "width": 32}
    image = {"image_token_index": tokenizer.image_token_id}
    if family == "llava":
        crops = {"image_grid_pinpoints": [[32, 64], [64, 32], [64, 64]]}
        config = hf.LlavaNextConfig(vision_config=vision, text_config=text, **image, **crops)
        pictures = hf.LlavaNextImageProcessor(size={"shortest_edge": 32}, crop_size=size, **crops)
        processor = hf.LlavaNextProcessor(
            pictures, tokenizer, 16, "default", num_additional_image_tokens=1
        )
    else:
        text["sliding_window"] = 8
        config = hf.Gemma3Config(
            text_config=text, vision_config=vision, mm_tokens_per_image=4, **image
        )
        pictures = hf.Gemma3ImageProcessor(size=size)
        processor = hf.Gemma3Processor(pictures, tokenizer, image_seq_length=4)
    processor.chat_template = template
    model = hf.AutoModelForImageTextToText.from_config(config).eval()
    model.save_pretrained(folder), processor.save_pretrained(folder)
    return model, processor


@pytest.mark.parametrize(("family", "image"), [("llava", "<image>"), ("gemma", "<boi>")])
def test_a_chat_has_one_bos_token_and_no_stray_space(ask, tests, tmp_path, family, image):
    template = (
        "{{ bos_token }}{% for turn in messages %}{{ turn.role + '\\n' }}"
        "{% for part in turn.content %}{{ part.text or 'IMAGE' }}{% endfor %}</s>{% endfor %}"
    )
    torch.manual_seed(0)
    model, processor = save_chat_model(tmp_path / "m", family, template.replace("IMAGE", image))
    picture, boxes = tests[0].picture, tests[0].boxes
    caption = Caption(picture, "A man sits .", ())
    answers = ask(str(tmp_path / "m"), [Cloze(caption, 6, 10, boxes), Cloze(caption, 2, 5, boxes)])

    chat = f"<s>user\n{image}Describe this picture in one sentence.</s>assistant\nA man sits"
    images = [open_image(picture.path)]
    inputs = processor(text=chat, images=images, add_special_tokens=False, return_tensors="pt")
    log_probs, ids = model(**inputs).logits[0].log_softmax(dim=-1), inputs.input_ids[0]
    expected = [log_probs[-2, ids[-1]].item(), log_probs[-3, ids[-2]].item()]
    assert [answer.log_prob for answer in answers] == pytest.approx(expected, abs=1e-4)


def test_a_model_with_no_chat_template_is_refused(ask, tests, tmp_path):
    save_chat_model(tmp_path / "base", "llava", template=None)
    with pytest.raises(InputError, match="only a model with a chat template"):
        ask(str(tmp_path / "base"), tests)


def test_owl_ranks_a_phrase_s_boxes_as_transformers_does(tiny, tests, tmp_path):
    picture = tests[0].picture
    phrase = Cloze(Caption(picture, "A red dog sits .", ()), 0, 9, tests[0].boxes)
    (ours,) = ask_released(tiny["owl"], "grounding", [phrase], tmp_path, CPU)
    processor, image = hf.AutoProcessor.from_pretrained(tiny["owl"]), open_image(picture.path)
    inputs = processor(text=["a photo of a red dog"], images=image, return_tensors="pt")
    output = hf.OwlViTForObjectDetection.from_pretrained(tiny["owl"])(**inputs)
    (theirs,) = processor.post_process_grounded_object_detection(output, -1, [image.size])
    expected = theirs["boxes"][theirs["scores"].argsort(descending=True)].clamp(0, image.width)
    assert np.allclose(ours.boxes, expected.detach(), atol=1e-2)


def test_the_grounding_task_takes_a_released_model(tiny, tmp_path, capsys):
    corpus = ROOT / "params/photographs/captions.jsonl"
    command = ["evaluate", "--json", "--task=grounding", f"--data={corpus}", "--limit=3"]
    command += [f"--localiser={tiny['dino']}", f"--cache={tmp_path}", f"--out={tmp_path}/a.jsonl"]
    assert main(command) == 0 and json.loads(capsys.readouterr().out)["n"] == 3
    rankings = map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())
    assert [len(ranking["boxes"]) for ranking in rankings] == [5] * 3


def test_owl_s_answer_does_not_depend_on_the_other_queries(ask, tiny, tests, tmp_path):
    together = ask("owl", tests)
    (alone,) = ask_released(tiny["owl"], "localiser", tests[1:2], tmp_path / "other", CPU)
    assert np.allclose(alone.boxes, together[1].boxes, atol=1e-2)


def test_an_evaluation_resumes(ask, tests, monkeypatch):
    first = ask("vilt", tests)
    monkeypatch.setattr("octobert.baselines.released.open_image", None)
    assert ask("vilt", tests[::-1]) == first[::-1]


def test_a_model_of_the_wrong_kind_is_named(tiny, tests, tmp_path):
    with pytest.raises(InputError, match="is a vilt model, but a grounding model must be"):
        ask_released(tiny["vilt"], "localiser", tests, tmp_path, CPU)


def test_the_command_joins_words_to_boxes_and_marks_what_is_no_score(smoke, tiny, tmp_path, capsys):
    write_lines(smoke.captions, corpus := tmp_path / "corpus.jsonl")
    command = ["evaluate", "--json", f"--data={corpus}", f"--cache={tmp_path}", "--limit=6"]
    command += [f"--localiser={tiny['owl']}"]
    assert main(command) == main([*command, f"--producer={tiny['vilt']}"]) == 0
    told, joined = map(json.loads, capsys.readouterr().out.splitlines())
    assert "told the right word" in told["note"] and "hr@1" not in told
    assert joined["n"] == len(joined["words"]) == 6 and "g_hr@1_all" in joined
    assert "only a sample" in joined["note"] and "told" not in joined["note"]


@pytest.mark.parametrize(("setting", "kind"), [("producer", "vilt"), ("localiser", "owl")])
def test_in_table_1_our_reimplementation_plays_the_other_part(new_study, tiny, setting, kind):
    study = new_study({"training.steps": 2, f"baselines.{setting}": tiny[kind]})
    rows = study.measure(evaluate_released_models, ["released"])
    pipeline = "vilt + our reimplementation" if kind == "vilt" else "our reimplementation + owl"
    assert {kind, pipeline} <= {*rows["label"]}
