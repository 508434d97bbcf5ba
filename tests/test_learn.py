"""Teaching words by their output rows: the fit, the model that comes out, and the command."""

import json
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from transformers import AutoModelForMaskedLM

from octobert import InputError, Lesson, first_pairs, load_model, save_model
from octobert.cli import main
from octobert.core.hub import load_transformer
from octobert.experiments import EncodedExamples
from octobert.experiments.fast_mapping import rehearse
from octobert.few_shot import first_shots, usual_share, with_words, word_states
from octobert.few_shot.rows import MaskedStates, fit_rows
from octobert.learn import learn
from octobert.metrics.evaluation import evaluate
from octobert.model.files import saved_weights
from octobert.pipeline import teachable
from octobert.predict import predict


@pytest.fixture(scope="module")
def model(smoke):
    smoke.train()
    return teachable(smoke)


def renamed(smoke, word, name):
    shots = [shot for shot in smoke.gova.shots if shot.word == word]
    return [(shot.picture.path, shot.filled(name).caption.text) for shot in shots]


def prob_of(model, word, image, caption):
    answer = predict(model, image, caption.replace(word, "<mask>", 1), top=10**6)
    assert [own for own, _ in answer.words].count(word) == 1
    return dict(answer.words)[word]


def test_the_fit_learns_a_cluster_within_its_budget():
    torch.manual_seed(0)
    place = torch.eye(8)[0] * 4
    old = MaskedStates(torch.randn(4000, 8), torch.zeros(4000, 1), torch.eye(2)[[0] * 4000])
    new = MaskedStates(torch.randn(8, 8) / 3 + place, torch.zeros(8, 1), torch.eye(2)[[1] * 8])
    weight, bias = fit_rows(old, new, torch.zeros(1, 8), sigma=1, share=0.01)
    taken, learned = (torch.sigmoid(gaps.states @ weight.T + bias).mean() for gaps in (old, new))
    assert learned > 0.7
    assert taken == pytest.approx(0.01 * (1 - learned), rel=0.05)  # where the bias has no slope


def test_the_losses_are_those_of_the_whole_softmax(model):
    head, rows = model.word_head, torch.tensor([3, len(model.word_head.vocabulary)])
    states, owners = (
        head.experience.states[:2, : model.settings.width].float(),
        torch.tensor([0, 1]),
    )
    weight, bias = torch.randn(2, states.shape[1]), torch.zeros(2)
    before = head.output(states).detach()
    logits = F.pad(before, (0, 1))
    logits[:, rows] = states @ weight.T
    after = logits.log_softmax(dim=1)
    shots = MaskedStates.of(head, rows, states, owners).losses(weight, bias)
    assert shots == pytest.approx(-after[[0, 1], rows], abs=1e-4)

    old = MaskedStates.of(head, rows, states)
    entropy = torch.special.entr(old.targets).sum(dim=1)
    kl = F.kl_div(after[:, :-1], before.softmax(dim=1), reduction="none").sum(dim=1)
    assert old.losses(weight, bias) - entropy == pytest.approx(kl, abs=1e-4)


def test_the_readers_states_give_the_released_models_log_probabilities(smoke, model):
    reader, test = model.word_head.experience.language_prior, smoke.gova.seen_tests[0]
    ids = smoke.dataset.tokeniser.tokenizer(test.prompt, return_tensors="pt").input_ids
    released = load_transformer(reader.name, True, reader.layers, AutoModelForMaskedLM)
    expected = (
        released(ids).logits[ids == smoke.dataset.tokeniser.mask_id].log_softmax(1)[0, [500, 2335]]
    )
    weight, bias = reader.rows([500, 2335], model.device)
    state = word_states(model, [test], None)[0, model.settings.width :]
    assert weight @ state + bias == pytest.approx(expected.detach(), abs=1e-3)


def test_a_split_word_comes_back_whole_and_the_old_model_is_untouched(smoke, model):
    examples = renamed(smoke, smoke.gova.unseen[0], "blicket")
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    learned = learn(model, "Blicket", examples)
    assert len(smoke.dataset.tokeniser.word_ids("blicket")) > 1
    assert prob_of(learned, "blicket", *examples[0]) > usual_share(1) / 2
    assert model.state_dict().keys() == before.keys()
    assert all(torch.equal(model.state_dict()[name], tensor) for name, tensor in before.items())

    tests = smoke.gova.seen_tests
    for old, new in zip(smoke.test(model, tests), smoke.test(learned, tests), strict=True):
        assert new.boxes == old.boxes and new.rank - old.rank in (0, 1)


def test_the_order_of_lessons_does_not_matter(smoke, model):
    first, second = (
        renamed(smoke, *own) for own in zip(smoke.gova.unseen, ["dax", "wug"], strict=False)
    )
    one = learn(learn(model, "dax", first), "wug", second)
    other = learn(learn(learn(model, "wug", second), "dax", first[:2]), "dax", first)
    assert one.word_head.taught.words == other.word_head.taught.words == ["dax", "wug"]
    assert prob_of(one, "dax", *first[0]) == pytest.approx(prob_of(other, "dax", *first[0]), 0.01)


def test_a_known_word_keeps_its_one_row_and_is_not_harmed(smoke, model):
    test = next(
        t for t in smoke.gova.seen_tests if len(smoke.dataset.tokeniser.word_ids(t.word)) == 1
    )
    example = test.picture.path, test.caption.text
    learned = learn(model, test.word, [example])
    assert prob_of(learned, test.word, *example) > prob_of(model, test.word, *example)


def test_an_exam_gives_what_the_whole_model_gives(smoke, model, tmp_path):
    gova = smoke.gova
    tests = gova.seen_tests + gova.unseen_tests + [gova.seen_tests[0].filled("blicket")]
    shots = {
        w: word_states(model, first_shots(gova.shots, w, 2), smoke.features) for w in gova.unseen
    }
    learned = with_words(model, shots | {"blicket": word_states(model, [], None)})
    save_model(learned, path := tmp_path / "model.safetensors")
    learned = load_model(path)
    assert learned.word_head.taught.uses_prior
    exam = EncodedExamples(smoke, model, tests, {*shots, "blicket"})
    for quick, whole in zip(
        exam.evaluate(learned), evaluate(learned, tests, smoke.features), strict=True
    ):
        assert (quick.word, quick.log_prob) == (whole.word, pytest.approx(whole.log_prob, abs=1e-4))


def test_a_saved_model_answers_the_same_in_a_new_process(smoke, model, tmp_path, capsys):
    examples = renamed(smoke, smoke.gova.unseen[0], "=SUM(1)")
    lines = (json.dumps({"image": str(image), "caption": text}) for image, text in examples)
    (lesson := tmp_path / "lesson.jsonl").write_text("\n".join(lines))
    old, content = smoke.run().folder, smoke.run().model_file.read_bytes()
    command = ["learn", "=SUM(1)", str(lesson), "--model", str(old), "--json", "--out"]
    assert main([*command, str(tmp_path / "new")]) == 0
    assert json.loads(capsys.readouterr().out)["words"] == ["=SUM(1)"]
    assert main([*command, str(old)]) == 2 and smoke.run().model_file.read_bytes() == content

    image, caption = examples[0][0], "A red <mask>."
    expected = predict(learn(model, "=SUM(1)", examples), image, caption, top=10**6)
    code = "import sys; from octobert import load_model as m\n"
    code += "from octobert.predict import predict as p\n"
    code += "print(dict(p(m(sys.argv[1]), *sys.argv[2:], top=10**6).words)['=SUM(1)'])"
    printed = subprocess.check_output(
        [sys.executable, "-c", code, tmp_path / "new", image, caption]
    )
    assert float(printed) == pytest.approx(dict(expected.words)["=SUM(1)"], rel=1e-3)


@pytest.mark.parametrize(
    ("word", "caption", "message"),
    [
        ("dax", "Two daxes .", "Example 2: the caption lacks the word 'dax'"),
        ("dax", "A <mask> .", "Example 2: the caption has a <mask>"),
        ("dax" * 21, "A dax .", "one word or name"),
        ("", "A dax .", "one word or name"),
    ],
)
def test_a_bad_lesson_is_refused(smoke, model, word, caption, message):
    image = smoke.gova.shots[0].picture.path
    with pytest.raises(InputError, match=message):
        learn(model, word, [(image, "A DAX, here"), (image, caption)])


def test_a_model_of_format_1_opens_and_says_why_it_cannot_learn(smoke, model, tmp_path):
    tensors = {n: t.contiguous() for n, t in saved_weights(model).items() if "experience" not in n}
    metadata = json.dumps({"format": 1, "model": model.settings.model_dump()})
    save_file(tensors, path := tmp_path / "old.safetensors", {"octobert": metadata})
    old, tests = load_model(path), smoke.gova.seen_tests[:4]
    assert smoke.test(old, tests) == smoke.test(model, tests)
    save_model(old, path)
    with pytest.raises(InputError, match="no stored hidden states"):
        learn(load_model(path), "dax", [])


def test_draws_of_shots_do_not_overlap(smoke):
    word = smoke.gova.unseen[0]
    first, second = (first_shots(smoke.gova.shots, word, 2, skip) for skip in (0, 2))
    assert len({shot.picture for shot in first + second}) == 4


def test_rehearsal_teaches_the_words_that_it_is_told(smoke, model):
    gova = smoke.gova
    lesson = Lesson(first_pairs(gova.shots, gova.unseen, 4), 12, 3e-3, 0.15)
    before, after = (
        sum(p.log_prob for p in smoke.test(own, gova.shots)) / len(gova.shots)
        for own in (model, rehearse(smoke, model, lesson, gova.unseen))
    )
    assert after > before + 1


def test_a_name_of_several_words_is_one_answer(smoke, model):
    lesson = renamed(smoke, smoke.gova.unseen[0], "Mister Blicket")
    taught, (image, caption) = learn(model, " Mister  Blicket", lesson), lesson[0]
    gap = caption.replace("Mister Blicket", "<mask>", 1)
    (asked,) = predict(taught, image, gap, words=["mister blicket"]).asked
    assert asked.prob == pytest.approx(prob_of(taught, "Mister Blicket", image, caption), rel=1e-3)


def test_a_notebook_shows_a_taught_model_in_one_line(smoke, model, capsys):
    capsys.readouterr()
    taught = learn(model, "dax.", renamed(smoke, smoke.gova.unseen[0], "dax"))
    assert "\n" not in repr(taught) and "['dax']" in repr(taught)
    assert capsys.readouterr() == ("", "")
