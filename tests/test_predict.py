import json
import math

import numpy as np
import pytest
from conftest import fresh_model
from octobert.evaluation import cloze
from PIL import Image

from octobert.cli import main
from octobert.errors import InputError
from octobert.model import octobert
from octobert.model.files import save_model
from octobert.predict import as_flickr_spells, predict, predict_items
from octobert.widget import try_it


@pytest.fixture
def model(smoke, monkeypatch):
    monkeypatch.setattr(octobert, "MIN_ON_MASK", 0)  # so that an untrained model gives boxes
    return fresh_model(smoke)


def test_predict_agrees_with_the_evaluation(smoke, model):
    test = next(t for t in smoke.gova.seen_tests if len(smoke.tokeniser.word_ids(t.word)) == 1)
    (scored,) = cloze.take_tests(model, [test])
    answer = predict(model, test.picture.path, test.prompt, top=len(smoke.vocabulary))
    assert answer.words[scored.rank - 1] == (test.word, pytest.approx(math.exp(scored.log_prob)))
    assert answer.boxes and answer.boxes == scored.boxes


def test_a_saved_model_answers_the_same_from_the_command_line(model, tmp_path, capsys):
    save_model(model, tmp_path / "model.safetensors")
    Image.new("RGB", (300, 90), "red").save(image := tmp_path / "a {b}.png")
    caption = "A red <mask> for $1_ or $2."
    expected = predict(model, image, caption)
    assert max(box[2] for box in expected.boxes) > 90 >= max(box[3] for box in expected.boxes)

    (items := tmp_path / "items.jsonl").write_text(
        2 * (json.dumps({"image": image.name, "caption": caption}) + "\n")
    )
    common = ["predict", "--json", "--model", str(tmp_path)]
    assert main([*common, str(image), caption, "--draw", str(tmp_path / "out.png")]) == 0
    assert main([*common, "--items", str(items)]) == 0
    documents = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert len(documents) == 3
    for document in documents:
        assert [entry["word"] for entry in document["words"]] == [
            word for word, _ in expected.words
        ]
        assert document["boxes"][0] == pytest.approx(expected.boxes[0], abs=0.1)
    assert Image.open(tmp_path / "out.png").width > 300


def test_a_typed_caption_gets_the_answer_of_flickrs_spelling(smoke, model):
    image = smoke.gova.shots[0].picture.path
    typed = predict(model, image, " A  man’s\xa0[MASK],and a dog.")
    assert typed == predict(model, image, "A man 's <mask> , and a dog .")


def test_a_caption_past_the_position_head_is_refused(smoke, model):
    with pytest.raises(InputError, match="has 303 tokens, and the limit is 255"):
        predict(model, smoke.gova.shots[0].picture.path, "a " * 300 + "<mask>")


def test_predictions_do_not_depend_on_the_batch(smoke, model):
    tests = smoke.gova.seen_tests[:12]
    together = cloze.take_tests(model, tests, smoke.features, batch_size=12)
    apart = cloze.take_tests(model, tests[::-1], smoke.features, batch_size=1)[::-1]
    for one, other in zip(together, apart, strict=True):
        assert one.log_prob == pytest.approx(other.log_prob, abs=1e-4)
        assert np.allclose(one.boxes, other.boxes, atol=1e-2)


def test_the_widget_answers_an_upload_and_shows_errors_as_text(smoke, model, monkeypatch):
    controls, message, picture = try_it(model).children
    upload, text, _ = controls.children
    file = {"name": "a.png", "type": "image/png", "size": 0, "last_modified": 0}
    file["content"] = memoryview(smoke.gova.shots[0].picture.path.read_bytes())
    sample = bytes(picture.value)
    assert sample.startswith(b"\x89PNG") and "100 MB" in message.value
    upload.set_state({"value": [file]})  # as the browser sends it
    assert bytes(picture.value) != sample and "about a.png.<br>" in message.value
    monkeypatch.setattr(octobert, "MIN_ON_MASK", 1)
    text.value = "A <mask>."
    assert "no box" in message.value
    text.value = "No gap."
    assert "exactly one &lt;mask&gt;" in message.value


@pytest.mark.parametrize("caption", ["No gap .", "<mask> and <mask> ."])
def test_a_caption_needs_one_gap(caption):
    with pytest.raises(InputError, match="exactly one"):
        as_flickr_spells(caption)


def test_a_profile_can_test_a_checkpoint_without_training(new_study, model, tmp_path):
    save_model(model, tmp_path / "given.safetensors")
    study = new_study({"checkpoint": str(tmp_path / "given.safetensors")})
    tests = study.gova.seen_tests[:3]
    assert study.test(study.model(), tests) == study.test(model, tests)
    assert not (study.out / "models").exists()


def test_named_words_get_the_rank_and_probability_of_the_evaluation(smoke, model):
    test = smoke.gova.seen_tests[0]
    words = [test.word, f"{smoke.gova.seen[1]} {smoke.gova.seen[2]}"]
    *known, unknown = predict(model, test.picture.path, test.prompt, words=[*words, "zeugma"]).asked
    scored = cloze.take_tests(model, [test.filled(word) for word in words])
    for own, right in zip(known, scored, strict=True):
        assert (own.word, own.rank) == (right.word, right.rank)
        assert own.log_prob == pytest.approx(right.log_prob, abs=1e-4) == math.log(own.prob)
    assert known[1].tokens > 1 and unknown.rank is None


def test_a_gap_of_two_tokens_is_filled_with_its_likeliest_pairs(smoke, model):
    test = smoke.gova.seen_tests[0]
    (word, prob), *rest = predict(model, test.picture.path, test.prompt, tokens=2).words
    (item,) = smoke.tokeniser.clozes([test.filled("<mask><mask>")])
    ((_, log_probs, _),) = cloze.answer(model, [item], [test.picture], None, 1)
    assert prob == pytest.approx(log_probs.amax(dim=1).mean().exp().item(), rel=1e-4)
    assert word == smoke.tokeniser.tokenizer.decode(smoke.vocabulary[log_probs.argmax(1)]).strip()
    assert len(rest) == 4 and all(other <= prob for _, other in rest)


def test_a_phrase_is_located_as_the_evaluation_does(smoke, model):
    test = next(t for t in smoke.gova.seen_tests if t.caption.text.count(t.word) == 1)
    answer = predict(model, test.picture.path, test.caption.text, phrase=test.word.upper())
    assert answer.boxes and answer.boxes == cloze.locate(model, [test], None)[0].boxes
    assert len(answer.scores) == len(answer.boxes) and answer._repr_png_() and not answer.words
    for caption in ("A dog and a dog.", "A cat.", "A <mask> dog."):
        with pytest.raises(InputError, match="phrase|once"):
            predict(model, test.picture.path, caption, phrase="dog")


def test_every_bad_line_is_named_before_any_is_answered(smoke, model, tmp_path, monkeypatch):
    good = {"image": str(smoke.gova.shots[0].picture.path), "caption": "A <mask>."}
    lines = [good, good | {"caption": "No gap."}, good, good | {"image": "none.png"}]
    (items := tmp_path / "items.jsonl").write_text("\n".join(map(json.dumps, lines)))
    monkeypatch.setattr(model, "forward", None)
    with pytest.raises(InputError, match="line 2: The caption needs.*\n.*line 4: .*none.png"):
        predict_items(model, items)


def test_drawing_never_overwrites_the_photograph(model, tmp_path):
    Image.new("RGB", (90, 90), "red").save(image := tmp_path / "a.png")
    (tmp_path / "link.png").symlink_to(image)
    answer, before = predict(model, image, "A <mask>."), image.read_bytes()
    for target in (image, tmp_path / "link.png"):
        with pytest.raises(InputError, match="is the photograph itself"):
            answer.draw(target)
    answer.draw(tmp_path / "a")
    assert image.read_bytes() == before
