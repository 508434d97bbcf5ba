"""The how-to pages for trials, teaching and probing run as printed, and say what is true."""

import re
import shlex

import pandas as pd
import pytest

from octobert.cli import main
from octobert.core.storage import ROOT


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    """Run a page's commands and Python blocks in a folder that has the `params` folder."""
    (tmp_path / "params").symlink_to(ROOT / "params")
    monkeypatch.chdir(tmp_path)

    def run(name):
        page, variables = (ROOT / "docs" / name).read_text(), {}
        examples = "".join(path.read_text() for path in ROOT.glob("params/examples/*"))
        for language, code in re.findall(r"(?s)```(\w+)\n(.*?)```", page):
            if language == "python":
                exec(code, variables)
            elif language == "sh":
                for command in code.splitlines():
                    assert main(shlex.split(command.removeprefix("./run "))) == 0
            else:
                assert code in examples
        return variables

    return run


def test_running_trials(run_page):
    page = run_page("howto-trials.md")
    saved = pd.read_csv("results.csv")
    assert saved["surprisal"].tolist() == pytest.approx(page["results"]["surprisal"], rel=1e-4)
    assert saved.groupby("condition")["surprisal"].mean().idxmin() == "match"
    assert page["choices"].set_index("condition")["word"]["sharp"] == "cat"
    assert page["located"]["score"].notna().tolist() == [True, False]


def test_teaching_a_word(run_page, capsys):
    page = run_page("howto-teach-a-word.md")
    assert re.search(r"blicket: rank [1-5],", capsys.readouterr().out)
    assert page["probability"][page["cup"]] > 2 * page["probability"][page["cat"]]
    assert page["score"][page["cup"]] > page["score"][page["cat"]]


def test_probing(run_page):
    page = run_page("howto-probe.md")
    found = {answer.phrase: bool(answer.boxes) for answer in page["answers"]}
    assert found == {"A man": True, "a camera": True, "a dog": False}
    assert page["distances"][0, 1] < page["distances"][:2, 3].min()
