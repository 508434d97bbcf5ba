import json
import math
import subprocess
import sys

import numpy as np
import pytest
from conftest import fresh_model
from PIL import Image

from octobert import InputError, load_model, save_model
from octobert.cli import main
from octobert.core import ROOT
from octobert.learn import learn
from octobert.metrics.evaluation import evaluate, locate
from octobert.model import selection
from octobert.predict import predict, predict_items, sample_photograph
from octobert.widget import try_it


@pytest.fixture
def model(smoke, monkeypatch):
    monkeypatch.setattr(selection, "MIN_ON_MASK", 0)  # so that an untrained model gives boxes
    return fresh_model(smoke)


def test_predict_agrees_with_the_evaluation(smoke, model):
    test = next(
        t for t in smoke.gova.seen_tests if len(smoke.dataset.tokeniser.word_ids(t.word)) == 1
    )
    (scored,) = evaluate(model, [test])
    answer = predict(model, test.picture.path, test.prompt, top=10**6)
    assert answer.boxes and answer.boxes == scored.boxes
    # The benchmark's softmax also holds punctuation and parts of words.
    assert 1 < dict(answer.words)[test.word] / math.exp(scored.log_prob) < 4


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
    with pytest.raises(InputError, match="has 304 tokens, and the limit is 255"):
        predict(model, smoke.gova.shots[0].picture.path, "a " * 300 + "<mask>")


def test_predictions_do_not_depend_on_the_batch(smoke, model):
    tests = smoke.gova.seen_tests[:12]
    together = evaluate(model, tests, smoke.features, batch_size=12)
    apart = evaluate(model, tests[::-1], smoke.features, batch_size=1)[::-1]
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
    monkeypatch.setattr(selection, "MIN_ON_MASK", 1)
    text.value = "A <mask>."
    assert "no box" in message.value
    monkeypatch.setattr("octobert.widget.MAX_MB", 0)
    text.value = "The <mask>."
    assert "a.png has 0 MB, over the 0 allowed" in message.value
    monkeypatch.undo()
    text.value = "No gap."
    assert "exactly one &lt;mask&gt;" in message.value


@pytest.mark.parametrize("caption", ["No gap .", "<mask> and <mask> ."])
def test_a_caption_needs_one_mask(model, caption):
    with pytest.raises(InputError, match="exactly one"):
        predict(model, sample_photograph(), caption)


def test_a_profile_can_test_a_checkpoint_without_training(new_study, model, tmp_path):
    save_model(model, tmp_path / "given.safetensors")
    study = new_study({"checkpoint": str(tmp_path / "given.safetensors")})
    tests = study.gova.seen_tests[:3]
    assert study.test(study.model(), tests) == study.test(model, tests)
    assert not (study.out / "models").exists()


def test_a_phrase_is_located_as_the_evaluation_does(smoke, model):
    test = next(t for t in smoke.gova.seen_tests if t.caption.text.count(t.word) == 1)
    answer = predict(model, test.picture.path, test.caption.text, phrase=test.word.upper())
    assert answer.boxes and answer.boxes == locate(model, [test], None)[0].boxes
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


@pytest.fixture(scope="module")
def shipped():
    return load_model()


def test_a_word_that_was_never_trained_on_has_no_score_until_it_is_taught(shipped):
    def asked(model):
        return predict(model, sample_photograph(), "A <mask>.", words=["door", "dax", "Hat"]).asked

    door, dax, hat = asked(shipped)
    assert door.log_prob is dax.log_prob is door.rank is None and "never trained" in door.note
    assert hat.log_prob < 0 and hat.note is None
    door, dax, _ = asked(learn(shipped, "door", [(sample_photograph(), "A white door.")]))
    assert door.log_prob < 0 and dax.log_prob is None


@pytest.mark.parametrize(
    ("typed", "phrase", "trained"),
    [("hat", "hat", "The hat ."), ("A WOMAN IN A HAT", "HAT", "A woman in a hat .")],
)
def test_a_query_is_brought_to_the_form_of_the_training_captions(shipped, typed, phrase, trained):
    ours, right = (
        predict(shipped, sample_photograph(), c, phrase=phrase) for c in (typed, trained)
    )
    assert ours.boxes and ours == right


def test_predict_and_learn_take_every_kind_of_picture(shipped, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (image := Image.open(sample_photograph())).save(tmp_path / "a.png")
    kinds = ["~/a.png", tmp_path / "a.png", image, np.asarray(image)]
    first, *others = (predict(shipped, kind, "A <mask>.") for kind in kinds)
    assert others == [first] * 3
    assert "dax" in learn(shipped, "dax", [(kind, "A dax.") for kind in kinds]).word_head.word_rows


def test_a_line_s_id_comes_back_and_a_misspelt_key_is_refused(model, tmp_path):
    line = {"image": str(sample_photograph()), "caption": "A <mask>.", "id": 7}
    (items := tmp_path / "items.jsonl").write_text(json.dumps(line))
    assert predict_items(model, items)[0].as_json()["id"] == 7
    items.write_text(json.dumps(line | {"wrods": ["cup"]}))
    with pytest.raises(InputError, match="line 1: .*misspelling of 'words'"):
        predict_items(model, items)


def test_a_phrase_is_not_mistaken_for_a_part_of_another_word(shipped):
    answer = predict(shipped, sample_photograph(), "A shirt on a t-shirt.", phrase="shirt")
    assert answer.phrase == "shirt" and answer.boxes


def test_a_bad_items_file_is_refused_before_torch_is_loaded(tmp_path):
    (items := tmp_path / "items.jsonl").write_text('{"image": "a.png", "caption": "No gap."}')
    command = [sys.executable, "-X", "importtime", "-m", "octobert", "predict", "--items", items]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "line 1" in done.stderr and " torch" not in done.stderr


def test_the_mistake_that_the_overview_asks_its_reader_to_find(shipped):
    photograph = ROOT / "params" / "photographs" / "camera.jpg"
    answer = predict(shipped, photograph, "A man in a black coat looks through a <mask>.")
    assert answer.words[0][0] == "telescope"
