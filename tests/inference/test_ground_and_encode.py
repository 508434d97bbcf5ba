"""`ground` and `encode`, against the benchmark's code and the model's own heads."""

import numpy as np
import pytest
import torch
from PIL import Image

from octobert import InputError, load_model
from octobert.core.storage import ROOT
from octobert.data.records import Caption, Cloze
from octobert.inputs import picture_of
from octobert.inputs.tokens import Tokeniser
from octobert.metrics.evaluation import cloze_batch, locate, run_model
from octobert.model import layers
from octobert.predict import encode, ground, predict

CAMERA, CAT = (ROOT / "params" / "photographs" / f"{name}.jpg" for name in ("camera", "chelsea"))
OLDER = ROOT / "tests" / "release_0_2" / "taught.safetensors"  # it has no fine grid
ANY_BOX = ((0, 0, 1, 1),)


@pytest.fixture(scope="module")
def shipped():
    return load_model()


def test_spans_follow_their_words_through_respelling(shipped):
    typed = "man  with a camera,holding a camera and a dog"
    man, first, second, dog = ground(shipped, CAMERA, typed, ["MAN", (10, 18), [27, 35], "a dog"])
    text = "Man with a camera , holding a camera and a dog ."
    caption, opened = (Caption(picture_of(CAMERA), t, ()) for t in (text, f"The m{text[1:]}"))
    clozes = [
        Cloze(opened, 4, 7, ANY_BOX),
        Cloze(caption, 9, 17, ANY_BOX),
        Cloze(caption, 28, 36, ANY_BOX),
    ]
    for ours, right in zip((man, first, second), locate(shipped, clozes, None), strict=True):
        assert len(ours.scores) == len(ours.boxes) > 0
        assert np.allclose(ours.boxes, right.boxes, atol=0.05)
    assert first.phrase == second.phrase == "a camera" and first.scores != second.scores
    assert dog.boxes == dog.scores == []
    assert ground(shipped, CAMERA, typed, [(27, 35)]) == [second]
    assert predict(shipped, CAMERA, typed, phrase="MAN") == man


@pytest.mark.parametrize(
    ("phrases", "message"),
    [
        (["a dog"], r"2 times.*\(0, 5\), \(10, 15\)"),
        (["a cat"], "does not contain"),
        ([(10, 99)], "must cover a word"),
        ([(1, 2)], "must cover a word"),
        ((0, 5), "text or a .start, end. pair"),
    ],
)
def test_an_unclear_phrase_is_refused(phrases, message):
    with pytest.raises(InputError, match=message):
        ground(None, CAMERA, "A dog and a dog.", phrases)


@pytest.mark.parametrize("older", [False, True])
def test_the_states_are_those_from_which_the_heads_predict(shipped, older):
    model = load_model(OLDER) if older else shipped
    picture, text = picture_of(CAT), "A <mask> with green eyes ."
    items = Tokeniser(model.settings).clozes([Cloze(Caption(picture, text, ()), 2, 8, ())])
    batch = cloze_batch(model, items, [picture], None)
    output = run_model(model, batch)

    _, ours = encode(model, [CAMERA, Image.open(CAT)], ["A much longer caption, to pad.", text])
    assert ours.tokens == ["<s>", *text.split(), "</s>"]
    with torch.no_grad():
        logits = model.word_head(ours.token_states[None], batch)
        cosines = model.contrastive_head(ours.object_states, ours.token_states)
    assert torch.allclose(logits, output.word_logits, atol=0.05)
    assert torch.allclose(cosines, output.cosines[-1, 0], atol=0.01)
    centres, sizes = output.boxes[-1, 0].split(2, dim=1)
    corners = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=1).clamp(0, 1)
    assert np.allclose(ours.boxes, [picture.to_pixels(box) for box in corners.tolist()], atol=1)
    assert torch.allclose(ours.attention.sum(dim=(1, 2)), torch.ones(len(ours.tokens)))

    for alone in encode(model, [Image.open(CAT)] * 2, [text] * 2):
        assert torch.equal(alone.token_states, ours.token_states)
        assert torch.equal(alone.attention, ours.attention)


def test_a_word_s_attention_peaks_on_its_object(shipped):
    (ours,) = encode(shipped, [CAMERA], ["A man looks through a camera."])
    attention = ours.attention[ours.tokens.index("camera")]
    row, column = np.unravel_index(int(attention.argmax()), attention.shape)
    x, y = (400 * (place + 0.5) / len(attention) for place in (column, row))
    assert 170 < x < 270 and 100 < y < 180


def test_without_a_fine_grid_attention_is_the_cross_encoder_s(monkeypatch):
    model, weights, attend = load_model(OLDER), [], layers.attend

    def watched(query, key, value, bias, rate):
        weights.append(attend(query, key, torch.eye(key.shape[-2]), bias, rate)[0])
        return attend(query, key, value, bias, rate)

    last_layer = model.cross_encoder[-1].self_attention
    last_layer.register_forward_pre_hook(lambda *_: monkeypatch.setattr(layers, "attend", watched))
    (ours,) = encode(model, [CAT], ["A red dog."])
    on_image = weights[0][:, -len(ours.tokens) :, : -len(ours.tokens)]
    expected = (on_image / on_image.sum(dim=-1, keepdim=True)).mean(dim=0)
    assert torch.allclose(ours.attention.flatten(1), expected, atol=1e-5)
