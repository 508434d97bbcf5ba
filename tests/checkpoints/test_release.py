"""What earlier releases stored. Each one's own code wrote its folder here."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import octobert
from octobert.data.records import Caption, Cloze
from octobert.inputs import picture_of
from octobert.metrics.evaluation import evaluate
from octobert.model import selection
from octobert.predict import predict, sample_photograph

FILES = {release: Path(__file__).parents[1] / f"release_0_{release}" for release in (1, 2)}
THEN = {release: json.loads((FILES[release] / "answers.json").read_text()) for release in FILES}
ANY_BOX = ((0, 0, 1, 1),)


@pytest.mark.parametrize(("release", "name"), [(r, n) for r in THEN for n in THEN[r]["answers"]])
def test_its_models_give_the_same_answers(release, name, monkeypatch):
    monkeypatch.setattr(selection, "MIN_ON_MASK", 0)  # so that every query's box is compared
    monkeypatch.setattr(selection, "MAX_NO_OBJECT", 1)
    model = octobert.load_model(FILES[release] / f"{name}.safetensors")
    then = THEN[release]["answers"][name]
    now = predict(model, sample_photograph(), "A woman in a <mask>.")
    # Those releases printed the softmax over tokens, which the benchmark still uses.
    caption = Caption(picture_of(sample_photograph()), "A woman in a <mask> .", ())
    cloze, probs = Cloze(caption, 13, 19, ANY_BOX), {w["word"]: w["prob"] for w in then["words"]}
    scored = evaluate(model, [cloze.filled(word) for word in probs])
    assert np.exp([own.log_prob for own in scored]) == pytest.approx([*probs.values()], rel=1e-3)
    whole_words = dict(predict(model, sample_photograph(), caption.text, top=10**6).words)
    ratios = [whole_words[word] / prob for word, prob in probs.items()]
    assert ratios == pytest.approx([ratios[0]] * 5, rel=1e-3) and ratios[0] > 1
    assert len(now.boxes) == 3 and np.allclose(now.boxes, then["boxes"], atol=0.1)


def test_its_predictions_get_the_same_scores():
    predictions = octobert.read_predictions(FILES[1] / "predictions.jsonl")
    assert octobert.score(predictions) == pytest.approx(THEN[1]["scores"])


def test_its_checkpoint_is_carried_on_when_asked_and_otherwise_left_alone(new_study):
    settings, study = THEN[2]["overrides"], new_study(THEN[2]["overrides"])
    shutil.copytree(FILES[2], folder := study.out / "models" / THEN[2]["folder"])
    (folder / "metrics.jsonl").write_text('{"step": 4}\n')
    carried_on = new_study(settings | {"runtime.reuse_old": True})
    assert carried_on.train().model_file == folder / "model.safetensors"
    assert study.run().folder != folder and not study.run().finished
    assert not new_study(settings | {"runtime.reuse_old": True, "gova.seed": 1}).run().finished


def test_a_model_with_a_fine_grid_and_a_presence_head_gives_the_same_boxes():
    """Release 0.3 shipped such a model. This one is tiny, and has random weights."""
    folder = Path(__file__).parents[1] / "release_0_3"
    model = octobert.load_model(folder / "fine-grid.safetensors")
    for caption, then in json.loads((folder / "answers.json").read_text()).items():
        now = predict(model, sample_photograph(), caption, phrase=then["phrase"])
        assert now.scores == pytest.approx(then["scores"], rel=1e-3) and now.scores
        assert np.allclose(now.boxes, then["boxes"], atol=0.1)
