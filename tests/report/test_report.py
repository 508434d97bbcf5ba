import pandas as pd
import pytest
from matplotlib.figure import Figure

from octobert import InputError, Prediction, Study
from octobert.core.storage import ROOT
from octobert.report import (
    as_outcomes,
    compare,
    format_score,
    in_words,
    notebook,
    save_csv,
    save_table,
    save_table_1,
    show,
    table_of,
)
from octobert.report.figures import use_style
from octobert.report.notebook import check_parameters
from octobert.report.publishing import publish_results
from octobert.report.table_one import PAPER_ROWS, beside_the_paper, in_brief, readable


def test_figures_of_real_photographs_are_kept_apart(tmp_path):
    study = Study("flickr-cpu", data=tmp_path, out=tmp_path / "out")
    show(study, Figure(), "photographs", pictures=True)
    show(study, Figure(), "curve")
    assert {path.stem for path in study.figures.glob("*.*")} == {"curve"}
    publish_results(study, [], [tmp_path / "captions.ipynb"], root=tmp_path / "project")
    assert not list((tmp_path / "project").rglob("*.*"))


def test_log_axes_have_plain_numbers_and_dollars_stay_text(tmp_path):
    use_style()
    axes = Figure().subplots()
    axes.loglog([1, 1000], [0.2, 0.9])
    title = axes.set_title("$5 and $\\broken")
    show(Study("smoke", out=tmp_path), axes.figure)
    assert not title.get_parse_math()
    assert {"1", "10", "1,000"} <= {label.get_text() for label in axes.get_xticklabels()}
    assert not any("$" in label.get_text() for label in axes.get_yticklabels(which="both"))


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
    assert r"\textless{}b\textgreater{}" in (tmp_path / "t.tex").read_text()
    assert "&lt;b&gt;" in (markdown := (tmp_path / "t.md").read_text())
    assert r"<span>$</span>x\_1<span>$</span>" in markdown


def test_text_stays_text_in_headings_and_in_notebooks(tmp_path, monkeypatch):
    table = pd.DataFrame({"=a_1": ["[x](y) <b> $z$"]})
    save_table(table, table, tmp_path, "t")
    assert (tmp_path / "t.csv").read_text().startswith("'=a_1")
    assert "=a\\_1 \\\\\n\\midrule\n{}[x]" in (tmp_path / "t.tex").read_text()
    assert r"[x]\(y)" in (tmp_path / "t.md").read_text()
    monkeypatch.setattr(notebook, "display", (shown := []).append)
    notebook.display_table(table)
    assert "&lt;b&gt; <span>$</span>z<span>$</span>" in shown[0].data


def answers(rank, log_prob):
    box = [(0, 0, 1, 1)]
    own = {"word": "dog", "rank": rank, "gold_boxes": box, "boxes": box}
    return [Prediction(**own, log_prob=log_prob - n / 10, image=n) for n in range(9)]


def test_table_1_keeps_the_rows_of_the_other_notebook_but_not_of_other_settings(new_study):
    def models(study, part, model):
        rows = table_of(study, as_outcomes(answers(1, -1)).assign(split="seen", row=model))
        ours = save_table_1(study, part, rows.assign(label="nan")).query("source == 'smoke'")
        assert set(ours["label"]) == {"nan"}
        return ours["model"].tolist()

    assert models(new_study(), "04", "localiser") == ["localiser"]
    assert models(new_study(), "03", "octobert") == ["octobert", "localiser"]
    assert models(new_study({"seed": 1}), "03", "octobert") == ["octobert"]


def test_table_1_has_the_papers_rows_with_its_numbers_after_ours():
    table = pd.read_csv(ROOT / "figures" / "flickr-cpu" / "table_1.csv")
    text = beside_the_paper(table, [*PAPER_ROWS, "whole-image-box"]).query("Words == 'seen'")
    paper = table.query("source == 'published' and split == 'seen'")
    assert text["(The paper's)"].tolist() == [*(f"({label})" for label in paper["label"]), ""]
    assert not text["Our model"].str.contains("ViLT|MDETR|VisualBERT").any()
    assert text["All-IoU ↑"].tolist()[-3:] == ["54.1 (40.0)", "54.7 (58.8)", "29.4"]
    assert text["Our steps"].tolist()[-3:] == ["3,000 + 2,400", "3,000", ""]
    # The language-model baseline is also one of the released word predictors.
    assert (readable(table).query("Words == 'seen'")["Model"] == "roberta-base").sum() == 1


def test_a_verdict_knows_which_way_is_better(monkeypatch):
    said = []
    monkeypatch.setattr(notebook, "say", said.append)
    good, bad = as_outcomes(answers(1, -1)), as_outcomes(answers(2, -2))
    for metric in ("hr@1", "log_ppl"):
        for pair in ((good, bad), (bad, good), (good, good)):
            compare("?", *pair, metric)
    assert [text.split("**")[1] for text in said] == [
        "Yes",
        "No, the reverse",
        "Not significant",
    ] * 2


def test_an_effect_in_words_knows_which_way_is_better():
    up, level = (pd.Series({"value": 0.2, "low": low, "high": 0.5}) for low in (0.1, -0.1))
    assert in_words(up, "iou_all") == "better by 20.0 points of All-IoU"
    assert in_words(up, "log_ppl") == "worse by 0.20 nats of log PPL"
    assert in_words(level, "hr@1") == "not significantly different (+20.0 points of HR@1)"


def test_a_comparison_names_its_seeds_and_uses_only_those_of_both(monkeypatch):
    said = []
    monkeypatch.setattr(notebook, "say", said.append)
    good, bad = as_outcomes(answers(1, -1)), as_outcomes(answers(2, -2))
    three = pd.concat([good, bad.assign(seed=1), bad.assign(seed=2)])
    assert compare("?", three, bad, "log_ppl")["value"] == pytest.approx(-1)
    compare("?", three, three, "log_ppl")
    compare("?", good, bad, "log_ppl")
    assert [text.rpartition("]")[2] for text in said] == [
        ", in the one seed that both have.",
        ", over 3 seeds.",
        ".",
    ]


def test_the_terminal_s_table_fits_and_tells_long_names_apart():
    lines = in_brief(ROOT / "figures" / "flickr-cpu" / "table_1.csv").splitlines()
    assert max(map(len, lines)) <= 100
    for ending in ("last 4 layers)", "our vocabulary"):
        assert sum(ending in line for line in lines) == 2  # seen and unseen


def test_a_signed_number_stays_a_number_and_a_formula_becomes_text(tmp_path):
    numbers, formulas = ["+18.8", "-0.5", "-1,200", "+3%"], ["+1+1", "-A1", "=1", "@x", "-2+cmd"]
    save_csv(pd.DataFrame({"cell": numbers + formulas}), tmp_path / "t.csv")
    cells = pd.read_csv(tmp_path / "t.csv", dtype=str)["cell"].tolist()
    assert cells == numbers + [f"'{formula}" for formula in formulas]
