"""Each notebook alone, on the recorded study and into an empty folder. `./run test` runs this."""

import os
import subprocess
import sys

import pytest

from octobert.core.storage import RECORDED
from octobert.pipeline.notebooks import find_notebooks, on_request

NOTEBOOKS = [path for path in find_notebooks() if not on_request(path)]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_alone_gives_its_outputs_and_the_committed_tables(path, tmp_path):
    options = ["-qx", "-pno:cacheprovider", "--nbval-current-env", "--nbval"]
    command = [sys.executable, "-m", "pytest", *options, path]
    # A progress bar appears only if a step is slow, so nbval must not compare it.
    variables = os.environ | {"OCTOBERT_OUT": str(tmp_path), "TQDM_DISABLE": "1"}
    variables.pop("OCTOBERT_PROFILE", None)  # as it opens
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for table in tmp_path.glob("figures/*.md"):
        ours, committed = (
            set(t.read_text().split()) for t in (table, RECORDED.parent / table.name)
        )
        # Alone, notebook 3 has only its own rows of Table 1.
        assert ours == committed or table.stem == "table_1", table.name
        assert "not measured" not in table.read_text()
