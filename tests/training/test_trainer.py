"""Runs that stop, crash and resume, and runs on several processes."""

import errno
import json
import os
import pickle
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from conftest import PAPER_WIRING, fresh_model
from filelock import FileLock

from octobert import InputError, TrainingError, load_model
from octobert.cli import main
from octobert.data.readers.profiles import profile_file
from octobert.inputs import Batch, FeatureCache
from octobert.model import count_targets
from octobert.model.files import read_tensors, write_tensors
from octobert.training import BatchLoader, ProcessGroup, Trainer
from octobert.training.prefetch import prefetch

SHORT = {
    "training.steps": 12,
    "model.dropout": 0.1,
    "runtime": {"checkpoint_every": 3, "log_every": 2},
}


def weights(run):
    return read_tensors(run.model_file)[0]


def assert_same_run(ours, theirs):
    torch.testing.assert_close(weights(ours), weights(theirs), atol=0, rtol=0)
    assert ours.log().index.is_unique and ours.log().index.is_monotonic_increasing


def assert_same_batches(ours, theirs):
    assert all(isinstance(batch, Batch) for batch in ours)
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)


def before_step(monkeypatch, when, action):
    update = Trainer.update

    def hooked(learner, step, *arguments):
        if step == when:
            action(learner)
        return update(learner, step, *arguments)

    monkeypatch.setattr(Trainer, "update", hooked)


def command(study, *prefix):
    start = prefix or ["-m", "octobert"]
    return [
        sys.executable,
        *start,
        "train",
        f"--profile={profile_file(study.profile, study.cache)}",
        f"--out={study.out}",
    ]


def wait_for(condition, process):
    deadline = time.monotonic() + 180
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)


def test_a_run_logs_and_is_never_redone(new_study):
    run = new_study(SHORT).train()
    log = run.log()
    assert log.index.tolist() == [2, 3, 4, 6, 8, 9, 10, 12]
    assert log["val_log_ppl"].dropna().index.tolist() == [12]
    written = run.model_file.stat().st_mtime_ns
    assert (
        new_study(SHORT | {"runtime.log_every": 1}).train().model_file.stat().st_mtime_ns == written
    )


def test_other_settings_or_data_get_another_folder(new_study):
    changes = [{}, {"seed": 1}, {"training.rate": 0.1}, {"model.queries": 3}, {"gova.seed": 1}]
    folders = {new_study(change).run().folder for change in changes}
    assert len(folders | {new_study().run("without-g").folder}) == len(changes) + 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_first_and_the_run_resumes_exactly(new_study, monkeypatch, stop):
    # With a text encoder that trains, and a worker that reads ahead.
    wiring = PAPER_WIRING | {"model.text.frozen": False, "runtime.workers": 1, "training.steps": 6}
    settings = SHORT | wiring if stop == signal.SIGTERM else SHORT
    study = new_study(settings)
    with monkeypatch.context() as patch:
        before_step(patch, 3, lambda _: os.kill(os.getpid(), stop))
        with pytest.raises(TrainingError, match="saved at step 5"):
            study.train()
    assert read_tensors(study.run().checkpoint_file)[1]["step"] == 5
    assert_same_run(study.train(), new_study(settings, "unbroken").train())


@pytest.mark.parametrize("stop", ["just before it", "during it"])
def test_a_stop_around_validation_loses_no_step_and_no_score(new_study, monkeypatch, stop):
    def killed(*_):
        raise TrainingError("killed while validating")

    settings = {"training.steps": 6, "runtime": {"validate_every": 4, "checkpoint_every": 100}}
    study = new_study(settings)
    with monkeypatch.context() as patch:
        patch.setattr("octobert.training.loop.evaluate", killed)
        if stop == "just before it":
            before_step(patch, 2, lambda _: os.kill(os.getpid(), signal.SIGTERM))
        with pytest.raises(TrainingError, match="killed" if stop == "during it" else "at step 4"):
            study.train()
    assert read_tensors(study.run().checkpoint_file)[1]["step"] == 4

    resumed, unbroken = study.train(), new_study(settings, "unbroken").train()
    assert_same_run(resumed, unbroken)
    assert resumed.log()["val_log_ppl"].dropna().index.tolist() == [4, 6]
    assert resumed.log().drop(columns="seconds").equals(unbroken.log().drop(columns="seconds"))


def test_tensors_that_were_read_do_not_map_their_file(tmp_path):
    """Windows could not replace the file. Elsewhere the tensors would change with it."""
    write_tensors(path := tmp_path / "m.safetensors", {"x": torch.ones(10_000)}, {})
    tensors, _ = read_tensors(path)
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    assert tensors["x"].eq(1).all()


def test_a_workers_batches_arrive_whole_and_use_no_shared_memory(new_study):
    study = new_study({"training.steps": 2, "runtime": {"workers": 1, "micro_batch": 8}})
    loader = BatchLoader(study.dataset.examples, study.profile, study.features)
    steps = list(prefetch(loader, 0, study.device))
    assert_same_batches([*steps[0], *steps[1]], [*loader[0], *loader[1]])
    assert not any(image.is_shared() for batch in steps[0] for image in batch.images)


def test_a_loader_can_be_sent_to_a_spawned_worker(smoke, tmp_path):
    features = FeatureCache(tmp_path, smoke.profile.model)
    loader = BatchLoader(smoke.dataset.examples, smoke.profile, features)
    batches = loader[0]  # which makes the empty cache load its encoder
    assert_same_batches(pickle.loads(pickle.dumps(loader))[0], batches)


def test_a_snapshot_costs_only_its_own_steps_and_the_run_resumes_exactly(new_study):
    settings = SHORT | {"training.snapshots": [0.42], "experiments.short": 0.42}
    study = new_study(settings)
    run = study.run("without-g")
    study.train("without-g-ft", 5)
    assert not run.finished and run.log().index[-1] == run.probes().index[-1] == 5
    written = run.checkpoint_file.stat().st_mtime_ns
    study.model("without-g", 5)
    assert run.checkpoint_file.stat().st_mtime_ns == written

    unbroken = new_study(settings, "unbroken").train("without-g")
    assert_same_run(study.train("without-g"), unbroken)
    assert run.probes().equals(unbroken.probes())


def test_two_processes_pause_at_a_snapshot_and_nowhere_else(new_study):
    study = new_study(SHORT | {"training.snapshots": [0.42], "runtime.processes": 2})
    with pytest.raises(InputError, match="and not at 7"):
        study.train(step=7)
    run = study.train(step=5)
    assert run.snapshot_file(5).exists() and run.log().index[-1] == 5 and not run.finished


def test_the_command_reports_the_snapshot_asked_for_in_a_run_that_is_past_it(new_study, capsys):
    study = new_study(SHORT | {"training.snapshots": [0.42, 0.5]})
    run = study.train("without-g")

    def report(step):
        where = [f"--profile={profile_file(study.profile, study.cache)}", f"--out={study.out}"]
        main(["train", *where, "--variant=without-g", f"--until-step={step}", "--json"])
        return json.loads(capsys.readouterr().out)

    assert report(5) == {"model": str(run.snapshot_file(5)), "step": 5}  # between two log rows
    logged = report(6)
    assert (logged["model"], logged["loss"]) == (str(run.snapshot_file(6)), run.log()["loss"][6])
    assert report(12)["model"] == str(run.model_file)


KILLED_IN_A_SAVE = """
import os, signal, sys
from octobert.cli import main
from pathlib import Path
write = Path.write_bytes
def write_half(path, content):
    if (path.parent / "checkpoint.safetensors").exists():
        write(path, content[: len(content) // 2])
        os.kill(os.getpid(), signal.SIGKILL)
    write(path, content)
Path.write_bytes = write_half
main(sys.argv[1:])
"""


def test_a_run_killed_in_a_save_and_then_at_a_random_moment_resumes_exactly(new_study):
    settings = SHORT | {"training.steps": 60}
    study = new_study(settings)
    run = study.run()
    assert subprocess.run(command(study, "-c", KILLED_IN_A_SAVE)).returncode == -signal.SIGKILL
    assert read_tensors(run.checkpoint_file)[1]["step"] == 3 and list(run.folder.glob(".*partial*"))

    with subprocess.Popen(command(study)) as process:
        wait_for(lambda: '"step": 12' in run.log_file.read_text(), process)
        time.sleep(random.Random(0).uniform(0, 0.3))
        process.kill()
    assert not run.finished
    assert_same_run(study.train(), new_study(settings, "unbroken").train())
    assert not list(run.folder.glob(".*partial*"))


def test_a_loss_that_is_not_finite_stops_the_run_and_spares_the_checkpoint(new_study, monkeypatch):
    study = new_study(SHORT)
    before_step(monkeypatch, 4, lambda own: own.model.object_decoder.queries.data.fill_(torch.nan))
    with pytest.raises(TrainingError, match="finite by step 6. The checkpoint of step 3 is intact"):
        study.train()
    tensors, metadata = read_tensors(study.run().checkpoint_file)
    assert metadata["step"] == 3 and all(tensor.isfinite().all() for tensor in tensors.values())


def test_a_full_disk_stops_the_run_and_spares_the_checkpoint(new_study, monkeypatch):
    def fill_up(path, content):
        path.write_text("half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    study = new_study(SHORT)
    with monkeypatch.context() as patch:
        before_step(patch, 4, lambda _: patch.setattr("pathlib.Path.write_bytes", fill_up))
        with pytest.raises(TrainingError, match="No space left on device"):
            study.train()
    assert read_tensors(study.run().checkpoint_file)[1]["step"] == 3
    assert_same_run(study.train(), new_study(SHORT, "unbroken").train())


def test_two_runs_cannot_write_into_one_folder(new_study):
    study = new_study(SHORT)
    with FileLock(study.run().folder / ".lock"), pytest.raises(TrainingError, match="another run"):
        study.train()


def test_a_checkpoint_of_other_settings_is_refused(new_study):
    theirs, study = new_study(SHORT).train(), new_study(SHORT | {"seed": 1})
    theirs.model_file.unlink()
    theirs.folder.rename(study.run().folder)
    with pytest.raises(InputError, match="other settings"):
        study.train()


@pytest.mark.parametrize(
    ("metadata", "complaint"), [({"format": 99}, "has format 99"), ({"model": {}}, "backbone")]
)
def test_a_model_file_that_this_release_cannot_read_is_named(tmp_path, metadata, complaint):
    write_tensors(path := tmp_path / "m.safetensors", {"x": torch.zeros(1)}, metadata)
    with pytest.raises(InputError, match=f"m.safetensors: .*{complaint}"):
        load_model(path)


def test_micro_batches_add_up_to_the_whole_batch(either_study):
    def step(micro_batch):
        profile = either_study.profile.changed({"runtime.micro_batch": micro_batch})
        learner = Trainer(fresh_model(either_study), profile, ProcessGroup(profile.runtime))
        batches = BatchLoader(either_study.dataset.examples, profile, either_study.features)[0]
        return len(batches), learner.update(0, batches, count_targets(batches))

    (parts, summed), (one, whole) = step(3), step(16)
    assert (parts, one) == (6, 1)
    torch.testing.assert_close(summed, whole)


def test_a_profile_can_ask_for_two_processes_and_they_learn_what_one_does(
    new_study, tmp_path, monkeypatch
):
    monkeypatch.setenv("USE_LIBUV", "0")  # as on Windows
    monkeypatch.chdir(tmp_path)
    for name in ("random.py", "statistics.py"):  # a user's own, which must not shadow Python's
        Path(name).write_text("raise SystemExit('imported from the current folder')")
    settings = {"training.steps": 4, "runtime.log_every": 1}
    two = new_study(settings | {"runtime.processes": 2}).train().log()
    one = new_study(settings, "one").train().log()
    for column in ("loss", "val_log_ppl"):
        assert two[column].tolist() == pytest.approx(one[column].tolist(), rel=1e-3, nan_ok=True)


def test_two_processes_make_the_update_of_one_even_when_one_has_nothing_to_learn(new_study):
    study = new_study(PAPER_WIRING)
    script = Path(__file__).with_name("two_processes.py")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    done = subprocess.run(
        [*launcher, script, profile_file(study.profile, study.cache), study.out],
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": str(script.parents[1])},  # for `conftest`
    )
    assert done.returncode == 0
    errors = json.loads(done.stdout)
    assert set(errors) == {"both learn", "one is idle"}
    assert max(errors.values()) < 1e-4
