"""`evaluate --data` on the sample photographs: what it skips, and the phrase grounding task."""

import json
import re
from itertools import chain

import pytest
import torch
from torchvision.ops import box_iou

from octobert import Prediction, load_model
from octobert.benchmark import evaluate, recall_intervals
from octobert.cli import main
from octobert.core.storage import ROOT
from octobert.data import read_splits
from octobert.data.held_out import evaluation_examples, phrases_of
from octobert.metrics.evaluation import locate

SAMPLES = ROOT / "params" / "photographs"
CORPUS = SAMPLES / "captions.jsonl"


@pytest.fixture(scope="module")
def shipped():
    return load_model()


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def run(shipped, cache, monkeypatch, capsys):
    def run(corpus, *options):
        assert main(["evaluate", "--json", f"--data={corpus}", f"--cache={cache}", *options]) == 0
        printed = capsys.readouterr()
        return [json.loads(line) for line in printed.out.splitlines()], printed.err

    monkeypatch.setattr("octobert.cli.scoring.open_model", lambda *_: shipped)
    return run


def line(caption, phrase, image="coffee.jpg", box=(114, 10, 275, 205)):
    phrases = [{"text": phrase, "boxes": [box]}]
    return {"image": str(SAMPLES / image), "caption": caption, "split": "test", "phrases": phrases}


def write_corpus(folder, *lines):
    (path := folder / "corpus.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return path


def test_first_words_and_capitalised_words_score_alike_in_every_spelling(shipped, cache, tmp_path):
    lines = [line(f"{word} in a cup.", word) for word in ("Water", "water", "WATER")]
    lines += [line(f"A {word} of coffee.", word) for word in ("cup", "Cup")]
    answers, _ = evaluate(shipped, None, write_corpus(tmp_path, *lines), cache=cache)
    assert [*answers] == ["seen"]
    for word, count in (("water", 3), ("cup", 2)):
        scores = [answer.log_prob for answer in answers["seen"] if answer.word == word]
        assert scores == pytest.approx([scores[0]] * count, abs=1e-3) and scores[0] > -6


def test_whatever_is_skipped_is_counted_on_standard_error(run, tmp_path):
    corpus = write_corpus(
        tmp_path,
        line("A cup.", "A cup"),
        line("A dog.", "A dog", image="gone.jpg"),
        line("A spoon.", "A spoon", box=(0.1, 0.1, 0.5, 0.5)),
        line("Another one.", "Another one"),
    )
    (seen,), error = run(corpus)
    assert seen["n"] == 1
    assert "1 images with no photograph" in error and "corpus.jsonl, line 2" in error
    assert "1 boxes that look like fractions" in error and "corpus.jsonl, line 3" in error
    assert "1 boxed phrases with only function words" in error


def test_a_frequent_word_keeps_30_examples_and_says_so(tmp_path, capsys):
    lines = [line(f"{n} cups and a t-shirt.", f"{n} cups and a t-shirt") for n in range(33)]
    examples = evaluation_examples(read_splits(write_corpus(tmp_path, *lines)), "corpus")
    assert sorted(example.word for example in examples) == ["cups"] * 30 + ["t-shirt"] * 30
    assert "6 examples beyond 30 of one word" in capsys.readouterr().err


def test_recall_on_cases_worked_by_hand():
    left, right, both, miss = (0, 0, 10, 10), (30, 0, 40, 10), (0, 0, 40, 10), (90, 90, 99, 99)
    cases = [
        ([left, right], [right] + [miss] * 4 + [both]),  # any box at rank 1, merged at rank 6
        ([left], [miss] * 4 + [(0, 0, 10, 5)]),  # an IoU of exactly 0.5 at rank 5
        ([left], [miss] * 10 + [left]),
        ([left], []),
    ]
    predictions = [
        Prediction(word="cup", rank=None, log_prob=None, gold_boxes=gold, boxes=boxes, image=n)
        for n, (gold, boxes) in enumerate(cases)
    ]
    assert recall_intervals(predictions, "any")["value"].tolist() == [0.25, 0.5, 0.5]
    assert recall_intervals(predictions, "merged")["value"].tolist() == [0, 0.25, 0.5]


@pytest.mark.parametrize("protocol", ["any", "merged"])
def test_grounding_agrees_with_recall_computed_from_the_corpus_file(run, tmp_path, protocol):
    lines = [json.loads(text) for text in CORPUS.read_text().splitlines()]
    lines = [own | {"image": str(SAMPLES / own["image"])} for own in lines]
    lines[0]["phrases"][0]["boxes"].append([390, 0, 400, 10])  # so that the protocols differ
    lines[1]["phrases"][1]["boxes"].append([390, 390, 400, 400])
    options = ["--task=grounding", f"--protocol={protocol}", f"--out={tmp_path}/ranked.jsonl"]
    (document,), _ = run(write_corpus(tmp_path, *lines), *options)

    phrases = [*chain(*(own["phrases"] for own in lines))]
    rankings = map(json.loads, (tmp_path / "ranked.jsonl").read_text().splitlines())
    hits = torch.zeros(len(phrases), 10)
    for row, (phrase, ranking) in enumerate(zip(phrases, rankings, strict=True)):
        assert ranking["phrase"] == phrase["text"]
        gold = torch.tensor(phrase["boxes"]).float()
        if protocol == "merged":
            gold = torch.cat([gold[:, :2].amin(dim=0), gold[:, 2:].amax(dim=0)])[None]
        overlaps = box_iou(torch.tensor(ranking["boxes"]), gold).amax(dim=1)
        hits[row, : len(overlaps)] = overlaps >= 0.5
    assert document["n"] == len(phrases) and document["recall@1"] > 0.3
    for k in (1, 5, 10):
        assert document[f"recall@{k}"] == pytest.approx(hits[:, :k].amax(dim=1).mean().item())


def test_a_phrase_s_first_box_is_the_one_that_it_gets_when_asked_alone(run, shipped, tmp_path):
    run(CORPUS, "--task=grounding", f"--out={tmp_path}/ranked.jsonl")
    rankings = map(json.loads, (tmp_path / "ranked.jsonl").read_text().splitlines())
    for phrase, ranking in zip(phrases_of(read_splits(CORPUS)["test"])[:3], rankings, strict=False):
        (alone,) = locate(shipped, [phrase], features=None)
        assert box_iou(torch.tensor(ranking["boxes"][:1]), torch.tensor(alone.boxes)).max() > 0.95


@pytest.mark.parametrize("option", ["--protocol=merged", "--task=grounding --producer=a"])
def test_an_option_of_the_other_task_is_refused(option, capsys):
    assert main(["evaluate", f"--data={CORPUS}", *option.split()]) == 2
    assert "--task grounding" in capsys.readouterr().err


def test_the_python_example_of_the_how_to_page_runs(shipped, cache, monkeypatch, capsys):
    (code,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/howto-evaluate.md").read_text(), re.S
    )
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr("octobert.benchmark._cache_folder", lambda *_: cache)
    monkeypatch.setattr("octobert.load_model", lambda: shipped)
    exec(code, {})
    right_image, wrong_image, *recall = capsys.readouterr().out.splitlines()
    assert float(right_image) > float(wrong_image) and recall[-1].startswith("recall@10")
