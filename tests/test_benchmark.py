"""The frozen benchmarks, and the checks on answers to them."""

import json
import random
import re

import numpy as np
import pytest

from octobert import InputError, Study, load_benchmark, load_profile, read_predictions, score
from octobert.benchmark import leaderboard
from octobert.cli import main
from octobert.core.storage import ROOT
from octobert.data.benchmarks import BENCHMARKS, REQUIRED, matching_benchmark
from octobert.metrics import read_answers, write_tests


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def perfect(tests):
    return [{"id": t["id"], "rank": 1, "log_prob": 0, "boxes": t["gold_boxes"]} for t in tests]


@pytest.fixture
def lines(smoke, tmp_path):
    write_tests(smoke.gova.tests, tmp_path / "tests.jsonl")
    return perfect(read_lines(tmp_path / "tests.jsonl"))


def test_each_is_its_profiles_and_holds_identifiers_only():
    for name, profile in zip(BENCHMARKS, ("flickr-cpu", "paper"), strict=True):
        frozen = load_benchmark(name)
        assert matching_benchmark(load_profile(profile).gova) is frozen
        ids = [own for words in frozen.sets.values() for ids in words.values() for own in ids]
        assert all(re.fullmatch(r"\d+_\d_\d+", own) for own in ids)
    mini = load_benchmark("gova-mini").sets
    assert [sum(map(len, mini[part].values())) for part in REQUIRED[:2]] == [1800, 930]


def test_answers_come_in_any_order_and_bring_no_gold(smoke, lines, tmp_path):
    clean = read_answers(write_lines(tmp_path / "a.jsonl", lines), smoke.gova.tests)
    forged = [line | {"gold_boxes": [[0, 0, 1, 1]], "word": "easy"} for line in lines[::-1]]
    assert read_answers(write_lines(tmp_path / "b.jsonl", forged), smoke.gova.tests) == clean
    assert [p.word for p in clean["seen"]] == [test.word for test in smoke.gova.seen_tests]


def test_missing_repeated_and_unknown_ids_are_refused(smoke, lines, tmp_path):
    for message, own in {
        f"2 missing (first: {lines[0]['id']})": lines[2:],
        f"1 repeated (first: {lines[0]['id']}, on line 2)": lines[:1] + lines,
        "1 unknown (first: x, on line 1)": [lines[0] | {"id": "x"}, *lines],
    }.items():
        with pytest.raises(InputError, match=re.escape(message)):
            read_answers(write_lines(tmp_path / "a.jsonl", own), smoke.gova.tests)


def in_unit(test, size):
    """A perfect answer, with its boxes measured on a picture of another size."""
    scale = np.tile(np.divide(size, test["size"]), 2)
    return perfect([test])[0] | {"boxes": (test["gold_boxes"] * scale).tolist()}


@pytest.mark.parametrize(
    ("size", "unit"),
    [
        ((1, 1), "fractions"),
        ((1000, 1000), "0 to 1000"),
        ((32, 32), "resized"),
        ((224, 224), "resized"),
    ],
)
def test_boxes_in_another_unit_are_refused_unless_they_state_it(smoke, tmp_path, size, unit):
    write_tests(smoke.gova.tests, path := tmp_path / "a.jsonl")
    lines = [in_unit(test, size) for test in read_lines(path)]
    with pytest.raises(InputError, match=f"a.jsonl, line .*{unit}.*`size`"):
        read_answers(write_lines(path, lines), smoke.gova.tests)
    stated = write_lines(path, [line | {"size": size} for line in lines])
    assert score(read_answers(stated, smoke.gova.tests)["seen"])["iou_all"] == pytest.approx(1)


def test_a_predictions_file_in_fractions_is_refused(tmp_path):
    line = {"word": "cup", "rank": 1, "log_prob": 0, "gold_boxes": [[20, 10, 80, 50]]}
    with pytest.raises(InputError, match="look like fractions"):
        read_predictions(
            write_lines(tmp_path / "a.jsonl", [line | {"boxes": [[0.1, 0.1, 0.4, 0.5]]}])
        )


@pytest.mark.parametrize(
    ("keys", "metric"), [(["rank", "log_prob"], "hr@1"), (["boxes"], "iou_all")]
)
def test_answers_may_be_words_alone_or_boxes_alone(smoke, lines, tmp_path, keys, metric):
    halves = [{key: line[key] for key in ["id", *keys]} for line in lines]
    scores = score(
        read_answers(write_lines(tmp_path / "a.jsonl", halves), smoke.gova.tests)["seen"]
    )
    assert scores[metric] == pytest.approx(1) and "g_hr@1_all" not in scores


def test_a_copy_without_a_tenth_of_the_other_photographs_has_the_same_tests(
    flickr, flickr_folder, monkeypatch, tmp_path
):
    frozen, present = load_benchmark("gova-mini"), {p.id: p for p in flickr.pictures if p.path}
    others = sorted(present.keys() - frozen.photographs())
    gone = set(random.Random(0).sample(others, len(others) // 10))
    (tmp_path / "images").mkdir()
    for name, picture in present.items():
        if name not in gone:
            (tmp_path / "images" / picture.path.name).symlink_to(picture.path)
    for name in ("Annotations", "Sentences", "train.txt", "val.txt", "test.txt"):
        (tmp_path / name).symlink_to(flickr_folder / name)
    monkeypatch.setattr("octobert.pipeline.dataset.tag_captions", lambda captions, _: captions)
    gova = Study("flickr-cpu", tmp_path, tmp_path / "out").gova
    assert gova.benchmark == "gova-mini" and not any(gova.leaks.values())
    assert not gone & {caption.picture.id for caption in gova.pretraining}
    for part in REQUIRED:
        assert [t.id for t in getattr(gova, part)] == sum(frozen.sets[part].values(), [])


def test_the_full_benchmark_resolves_and_other_boxes_are_noticed(flickr):
    frozen = load_benchmark("gova-full")
    assert len(frozen.resolve(flickr.captions).seen) == 60
    other = frozen.model_copy(update={"checksums": frozen.checksums | {"seen_tests": "0"}})
    with pytest.raises(InputError, match="checksum of seen_tests"):
        other.resolve(flickr.captions)


def test_the_commands_write_score_and_compare(flickr_folder, tmp_path, capsys):
    def run(*arguments):
        assert main([*map(str, arguments), "--benchmark=gova-mini", f"--data={flickr_folder}"]) == 0
        return capsys.readouterr().out.splitlines()

    run("tests", "--out", tmp_path / "tests.jsonl")
    right = perfect(read_lines(tmp_path / "tests.jsonl"))
    first = write_lines(tmp_path / "a.jsonl", right)
    second = write_lines(tmp_path / "b.jsonl", [own | {"boxes": []} for own in right])
    seen, unseen = map(json.loads, run("score", first, "--json"))
    assert (seen["n"], unseen["split"], seen["g_hr@1_all"]) == (1800, "unseen", 1)
    seen, _ = map(json.loads, run("compare", first, second, "--json"))
    assert (seen["hr@1"], seen["words"]["dog"]["iou_all"]) == (0, pytest.approx(1))
    assert max(map(len, run("score", first, "--per-word"))) <= 100


def test_the_leaderboard_in_the_docs_is_that_of_the_committed_answers(flickr_folder):
    table = leaderboard("gova-mini", flickr_folder, ROOT.glob("figures/gova-mini/*.jsonl"))
    page = (ROOT / "docs" / "benchmark.md").read_text()
    assert len(table) and all(f"| {' | '.join(row)} |" in page for row in table.to_numpy())


@pytest.mark.parametrize("name", ["FacebookAI/roberta-base", "google-bert/bert-base-uncased"])
def test_the_outside_model_in_the_docs_takes_the_tests(smoke, tmp_path, monkeypatch, name):
    tests = {"seen": smoke.gova.seen_tests[:3]}
    write_tests(tests, tmp_path / "tests.jsonl")
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/benchmark.md").read_text(), re.S)
    monkeypatch.setattr("sys.argv", ["", tmp_path / "tests.jsonl", tmp_path / "answers.jsonl"])
    exec(code.replace("FacebookAI/roberta-base", name), {})
    answers = read_answers(tmp_path / "answers.jsonl", tests)["seen"]
    assert [len(own.boxes) for own in answers] == [1] * 3 and all(p.log_prob < 0 for p in answers)
