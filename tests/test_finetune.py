"""Fine-tuning and evaluating on a corpus of one's own."""

import json
import os
import signal
from dataclasses import replace

import pytest
import torch

from octobert import InputError, TrainingError, load_model, load_profile, score, write_lines
from octobert.benchmark import evaluate
from octobert.checkpoints.loading import weights_hash
from octobert.cli import main
from octobert.finetune import _best_step, finetune
from octobert.learn import learn
from octobert.predict import predict
from octobert.training import Trainer
from octobert.training.run import Run

QUICK = {"baselines.language_model.layers": 1, "fast_mapping.experience": 100}
QUICK |= {"training": {"batch_size": 16, "rate": 0.01, "rounds": 2}}


@pytest.fixture(scope="module")
def corpus(smoke, tmp_path_factory):
    """The generated scenes, in which red is called `mud`, a word that the model has never seen."""
    renamed = [replace(c, text=c.text.replace(" red ", " mud ")) for c in smoke.captions[:480]]
    write_lines(renamed, path := tmp_path_factory.mktemp("own") / "corpus.jsonl")
    return path


@pytest.fixture(scope="module")
def tuned(smoke, corpus, tmp_path_factory):
    return finetune(smoke.model(), corpus, tmp_path_factory.mktemp("tuned"), 24, QUICK)


def test_it_adds_the_new_words_and_keeps_the_round_that_validates_best(smoke, tuned):
    assert "mud" in tuned.new_words and tuned.split == "test"
    assert score(tuned.after)["log_ppl"] < score(tuned.before)["log_ppl"]
    assert tuned.step == tuned.run.log()["val_log_g_ppl_all"].idxmin()
    assert weights_hash(tuned.file) == weights_hash(tuned.run.snapshot_file(tuned.step))

    image, model = smoke.gova.shots[0].picture.path, load_model(tuned.file.parent)
    old, new = (predict(m, image, "A <mask> dog.", words="mud") for m in (smoke.model(), model))
    assert old.asked[0].rank is None and new.asked[0].prob > 1 / len(model.word_head.vocabulary)
    assert "dax" in learn(model, "dax", [(image, "A dax.")]).word_head.word_rows


def test_it_starts_from_the_model_and_reads_no_held_out_photograph(
    smoke, corpus, tmp_path, monkeypatch
):
    def stop(job):
        jobs.append(job)
        raise TrainingError

    jobs, model = [], smoke.model()
    monkeypatch.setattr("octobert.finetune.train", stop)
    with pytest.raises(TrainingError):
        finetune(model, corpus, tmp_path, 4, QUICK)
    assert {example.picture.split for example in jobs[0].examples} == {"train"}
    assert {test.picture.split for test in jobs[0].validation} == {"val"}
    start, seen = jobs[0].start(), smoke.dataset.tokeniser.word_ids(smoke.gova.seen[0])
    assert torch.equal(start.object_decoder.queries, model.object_decoder.queries)
    assert torch.equal(
        *(h.output.weight[h.row_of[seen]] for h in (start.word_head, model.word_head))
    )


def test_a_stopped_run_resumes_to_the_same_model(smoke, corpus, tuned, tmp_path, monkeypatch):
    def interrupted(trainer, step, *arguments):
        steps.append(step)
        if len(steps) == 5:
            os.kill(os.getpid(), signal.SIGINT)
        return update(trainer, step, *arguments)

    update, steps, model = Trainer.update, [], smoke.model()
    monkeypatch.setattr(Trainer, "update", interrupted)
    (tmp_path / "cache").symlink_to(tuned.file.with_name("cache"))
    with pytest.raises(TrainingError, match="The same command resumes"):
        finetune(model, corpus, tmp_path, 24, QUICK)
    assert weights_hash(finetune(model, corpus, tmp_path, 24, QUICK).file) == weights_hash(
        tuned.file
    )
    assert steps == [*range(24)]


def test_a_word_that_the_model_has_never_seen_is_located_and_has_no_word_score(
    smoke, corpus, tuned
):
    cache = tuned.file.with_name("cache")
    answers, controls = evaluate(smoke.model(), None, corpus, cache=cache)
    assert "mud" in {answer.word for answer in answers["unseen"]}
    assert {answer.rank for answer in answers["unseen"]} == {None}
    assert [*controls["unigram-guess"]] == ["seen"] and len(controls["wrong-image"]) == 2


def test_its_scores_are_those_that_evaluate_gives_for_each_model(smoke, corpus, tuned, capsys):
    folder = tuned.file.parent
    command = ["--json", f"--data={corpus}", f"--model={folder}", f"--cache={folder}/cache"]
    assert main(["evaluate", *command]) == 0
    seen, *unseen = map(json.loads, capsys.readouterr().out.splitlines())
    assert sum(split["n"] for split in (seen, *unseen)) == len(tuned.after)
    right = score([answer for answer in tuned.after if answer.word == "mud"])
    assert seen["words"]["mud"]["log_ppl"] == pytest.approx(right["log_ppl"], abs=1e-3)
    assert seen["split"] == "seen" and len(seen["controls"]) == 3

    answers, _ = evaluate(smoke.model(), None, corpus, cache=folder / "cache")
    assert score(tuned.before) == pytest.approx(score(answers["seen"] + answers["unseen"]))
    assert [answer.word for answer in tuned.before] == [answer.word for answer in tuned.after]


def test_if_training_only_does_harm_the_starting_model_is_kept(corpus, tuned, tmp_path, capsys):
    (tmp_path / "cache").symlink_to(tuned.file.with_name("cache"))
    command = ["finetune", "--json", str(corpus), f"--model={tuned.file}", f"--out={tmp_path}"]
    command += ["--steps=4", "--set=training.rate=1", "--set=training.batch_size=4"]
    assert main(command) == 0
    printed = capsys.readouterr()
    report = json.loads(printed.out)
    assert report["step"] == 0 and report["after"] == report["before"]
    assert "No step improved validation" in printed.err
    assert weights_hash(tmp_path / "model.safetensors") == weights_hash(tuned.file)


def test_a_step_that_lowers_the_loss_but_also_the_hit_rate_is_not_chosen(tmp_path):
    run, profile = Run(tmp_path, ""), load_profile("finetune")
    for step, loss, hit_rate in [(50, 3.1, 0.5), (100, 2.9, 0.5), (200, 2.5, 0.4)]:
        scores = {"val_log_g_ppl_all": loss, "val_g_hr@1_all": hit_rate}
        run.append(run.log_file, {"step": step} | scores)
    starts = [{"log_g_ppl_all": 3, "g_hr@1_all": hit_rate} for hit_rate in (0.4, 0.5, 0.6)]
    assert [_best_step(run, profile, start) for start in starts] == [200, 100, 0]


def test_no_model_and_no_taught_word_is_lost(smoke, corpus, tuned, capsys):
    run, folder = smoke.train(), tuned.file.parent
    for model, out in ((folder, folder), (folder, run.folder)):
        assert main(["finetune", str(corpus), f"--model={model}", f"--out={out}"]) == 2
    assert capsys.readouterr().err.count("Give another") == 2
    taught = learn(load_model(folder), "dax", [(smoke.gova.shots[0].picture.path, "A dax.")])
    with pytest.raises(InputError, match="would undo"):
        finetune(taught, corpus, folder)


def test_train_refuses_a_checkpoint_that_it_would_not_use(tuned, tmp_path, capsys):
    assert (
        main(["train", "--profile=smoke", f"--out={tmp_path}", f"--set=checkpoint={tuned.file}"])
        == 2
    )
    assert "finetune" in capsys.readouterr().err
