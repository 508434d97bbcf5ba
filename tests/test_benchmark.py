"""The frozen benchmarks, and the checks on answers to them."""

import json
import random
import re

import pytest

from octobert.benchmark import leaderboard
from octobert.cli import main
from octobert.data.benchmarks import BENCHMARKS, REQUIRED, load_benchmark, matching_benchmark
from octobert.errors import InputError
from octobert.metrics.answers import read_answers, read_external, write_tests
from octobert.pipeline.profiles import load_profile
from octobert.pipeline.study import Study
from octobert.storage import ROOT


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


@pytest.mark.parametrize("read", [read_answers, read_external])
def test_answers_come_in_any_order_and_bring_no_gold(smoke, lines, tmp_path, read):
    clean = read(write_lines(tmp_path / "a.jsonl", lines), smoke.gova.tests)
    forged = [line | {"gold_boxes": [[0, 0, 1, 1]], "word": "easy"} for line in lines[::-1]]
    assert read(write_lines(tmp_path / "b.jsonl", forged), smoke.gova.tests) == clean
    assert [p.word for p in clean["seen"]] == [test.word for test in smoke.gova.seen_tests]


@pytest.mark.parametrize("read", [read_answers, read_external])
def test_missing_repeated_and_unknown_ids_are_refused(smoke, lines, tmp_path, read):
    for message, own in {
        f"2 missing (first: {lines[0]['id']})": lines[2:],
        f"1 repeated (first: {lines[0]['id']}, on line 2)": lines[:1] + lines,
        "1 unknown (first: x, on line 1)": [lines[0] | {"id": "x"}, *lines],
    }.items():
        with pytest.raises(InputError, match=re.escape(message)):
            read(write_lines(tmp_path / "a.jsonl", own), smoke.gova.tests)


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
    monkeypatch.setattr("octobert.pipeline.data.tag_captions", lambda captions, _: captions)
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


def test_the_outside_model_in_the_docs_takes_the_tests(smoke, tmp_path, monkeypatch):
    tests = {"seen": smoke.gova.seen_tests[:3]}
    write_tests(tests, tmp_path / "tests.jsonl")
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/benchmark.md").read_text(), re.S)
    monkeypatch.setattr("sys.argv", ["", tmp_path / "tests.jsonl", tmp_path / "answers.jsonl"])
    exec(code, {})
    answers = read_answers(tmp_path / "answers.jsonl", tests)["seen"]
    assert [len(own.boxes) for own in answers] == [1] * 3 and all(p.log_prob < 0 for p in answers)
