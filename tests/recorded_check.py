"""Each notebook alone, on the recorded study and into an empty folder. `./run test` runs this."""

import os
import subprocess
import sys

import pytest

from octobert.pipeline import find_notebooks, marked
from octobert.storage import PHOTOGRAPHS, RECORDED

NOTEBOOKS = [path for path in find_notebooks() if not marked(path, "on_request")]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_alone_gives_the_committed_tables(path, tmp_path):
    command = [sys.executable, "-m", "papermill", path, tmp_path / path.name]
    if marked(path, "recorded"):  # its outputs must equal the committed ones
        command[2:] = [
            "pytest",
            "-qx",
            "-pno:cacheprovider",
            "--nbval-current-env",
            "--nbval",
            path,
        ]
    variables = os.environ | {"OCTOBERT_PROFILE": PHOTOGRAPHS, "OCTOBERT_OUT": str(tmp_path)}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if path.stem == "02_model":
        assert done.returncode == 1 and "Give --data" in done.stderr, done.stderr
        return
    assert done.returncode == 0, done.stdout + done.stderr
    for table in tmp_path.glob("figures/*.md"):
        ours, committed = (
            set(t.read_text().split()) for t in (table, RECORDED.parent / table.name)
        )
        # Alone, notebook 3 has only its own rows of Table 1.
        assert ours == committed or table.stem == "table_1", table.name
        assert "not measured" not in table.read_text()
