import json

import nbformat
import pandas as pd
import pytest
from matplotlib.figure import Figure

from octobert.cli import main
from octobert.errors import InputError
from octobert.report.notebook import check_parameters, show
from octobert.report.publishing import publish_results
from octobert.report.tables import format_score, save_table
from octobert.reproduce import shareable_results
from octobert.study import Study


def test_reproduce_runs_a_notebook_and_publishing_cleans_it(tmp_path, capsys):
    out = tmp_path / "run {1}"
    arguments = ["--profile", "smoke", "--out", str(out), "--set", "gova.shots=3", "--seed", "7"]
    assert main(["reproduce", "--json", "--only", "01", *arguments]) == 0
    assert json.loads(capsys.readouterr().out) == {"figures": str(out / "figures")}
    assert json.loads((out / "figures" / "run.json").read_text())["settings"]["seed"] == 7
    assert pd.read_csv(out / "figures" / "gova_words.csv")["shots"].max() == 3

    (tmp_path / "notebooks").mkdir()
    publish_results(Study("demo", out=out), [], list(out.glob("notebooks/*")), root=tmp_path)
    text = (tmp_path / "notebooks" / "01_curation.ipynb").read_text()
    nbformat.validate(nbformat.reads(text, 4))
    assert "image/png" in text
    assert "injected-parameters" not in text and str(tmp_path) not in text


def test_figures_of_real_photographs_are_never_published(tmp_path):
    study = Study("flickr-cpu", data=tmp_path, out=tmp_path / "out")
    show(study, Figure(), "photographs", pictures=True)
    show(study, Figure(), "curve")
    results = [path for path, _ in shareable_results(study)]
    publish_results(study, results, [tmp_path / "captions.ipynb"], root=tmp_path / "project")
    published = {path.name for path in (tmp_path / "project").rglob("*.*")}
    assert published == {"curve.png", "curve.pdf"}


def test_a_misspelt_papermill_parameter_is_refused():
    check_parameters(["other = 1", '# Parameters\nprofile = "smoke"\nseed = float("1")\n'])
    with pytest.raises(InputError, match="'profil'"):
        check_parameters(['# Parameters\nprofil = "smoke"\n'])


def test_scores_are_formatted_with_their_intervals():
    row = pd.Series({"iou_all": 0.5, "iou_all_low": 0.4567, "iou_all_high": 0.55, "log_ppl": 2})
    assert format_score(row, "iou_all") == "50.0 [45.7, 55.0]"
    assert (format_score(row, "log_ppl"), format_score(row, "hr@1")) == ("2.00", "")


def test_text_stays_text_in_every_table_format(tmp_path):
    table = pd.DataFrame({"word": ["=SUM(1)", "$x_1$", "<b>"], "score": [-1.5, 0, 1]})
    save_table(table, table.astype(str), tmp_path, "t")
    assert "'=SUM(1),-1.5" in (tmp_path / "t.csv").read_text()
    assert r"\$x\_1\$" in (tmp_path / "t.tex").read_text()
    assert r"\<b\>" in (tmp_path / "t.md").read_text()
