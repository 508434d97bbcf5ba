"""Locks on disks that have none."""

import errno

from octobert.cli import main


def test_a_disk_without_file_locks_is_named_with_what_to_do(tmp_path, monkeypatch, capsys):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", no_locks)
    assert main(["reproduce", "--profile=flickr-cpu", "--only=10", f"--out={tmp_path}"]) == 2
    message = capsys.readouterr().err
    assert f"{tmp_path}: this disk does not support file locks" in message and "--out" in message
