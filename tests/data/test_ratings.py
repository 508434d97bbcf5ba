"""The ratings here are invented. Only their layouts are those of the real files."""

import pandas as pd
import pytest
from conftest import folder_in
from openpyxl import Workbook

from octobert import InputError, Study, load_profile, read_outcomes
from octobert.data.readers.norms import RATINGS, read_ratings
from octobert.pipeline.execution import execute
from octobert.pipeline.notebooks import find_notebooks

EXPECTED = pd.DataFrame([[5.5, 6.25, 6.0], [3.0, None, 2.5]], ["dog", "null"], RATINGS)


def dct(word, familiarity, concreteness, imageability):
    return (
        f"{'0' * 25}{familiarity:03}{concreteness:03}{imageability:03}{'0' * 9} NNNS   {word}|x|x|"
    )


@pytest.mark.parametrize(
    "text",
    [
        "WORD,FAM,CONC,IMAG,AOA\ndog,5.5,6.25E+00,6,2\nnull,3,,2.5,\nrare,,,,4\n",
        "\ufeffMine\r\n\r\nWord;Imag;Fam;Conc\r\n;;;\r\n DOG ;6;5,5;6,25\r\nNULL;2,5;3;NA\r\n",
        'word\tfamiliarity\tconcreteness\timagability\n"dog"\t550\t625\t600\nnull\t300\t0\t250',
        "word,CNC_M,CNC_SD,IMAG_M,FAM_M\rdog,6.25,1,6,5.5\rdog (follow),1,1,1,1\r"
        "null (zero),,1,2,2\rnull (void),,1,3,4\r",
        "Words,CNC,,IMAG,,FAM,\n,M,SD,M,SD,M,SD\ndog,6.25,1,6,1,5.5,1\nnull,,,2.5,1,3,1\n",
        "\n".join([dct("DOG", 550, 625, 0), dct("DOG", 550, 0, 600), dct("NULL", 300, 0, 250), ""]),
    ],
)
def test_every_layout_gives_the_same_ratings(tmp_path, text):
    (path := tmp_path / "ratings.txt").write_bytes(text.encode())
    pd.testing.assert_frame_equal(
        read_ratings(path), EXPECTED, check_names=False, check_index_type=False
    )


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("word,fam,conc,imag\n\ndog,5,high,5", "line 3: 'high' is not a rating"),
        ("word,fam,conc,imag\ndog,5,45,5", "line 2: '45' is not a rating"),
        ("word,fam,conc,imag\ndog,5,5,6,2,5", "line 2: has more cells"),
        ("word,fam,FAM,conc,imag\ndog,5,5,6,2", "line 1: names a column twice"),
        ("word,aoa\ndog,5", "no line names the columns word and one of FAM"),
        ("word,fam,conc,imag\ndog,9.5,3,6", "line 2: '9.5' is not a rating"),
        ("word,fam,conc,imag\ndog,5,0.3,6", "line 2: '0.3' is not a rating"),
        ("word,fam\ndog,500\ncat,5.5\nhat,600", "line 3: '5.5' is not a rating of 100 to 700"),
        ('word,fam\ndog,5\n"hat,5\ncat,5', "line 3: a quotation mark"),
        ('word,fam\ndog,5\n"hat,5', "line 3: a quotation mark"),
        ('word,fam,note\ndog,5,"big\nhat,5,\ncat,5,"small', "line 2: a quotation mark"),
        pytest.param('word,fam\n"hat,5\n' + "cat,5\n" * 30_000, "line 2: a quotation", id="long"),
        ("word,fam,conc,imag\n", "holds no ratings"),
        (
            dct("DOG", 1, 1, 1).replace("001", "500") + "\nDOG 5 5 5",
            "line 2: is not in the columns",
        ),
    ],
)
def test_a_malformed_file_is_named_with_its_line(tmp_path, text, complaint):
    (path := tmp_path / "ratings.csv").write_text(text)
    with pytest.raises(InputError, match=f"ratings.csv.*{complaint}"):
        read_ratings(path)


def test_a_workbook_reads_as_its_csv_would(tmp_path):
    rows = [[], ["Words", "CNC", None, "IMAG", "FAM"], [None, "M", "SD", "M", "M"]]
    rows += [["dog", 6.25, 'a "b\nc', 6, "5,5"], ["null", None, None, 2.5, 3]]
    book = Workbook()
    book.active.append(["About these norms"])
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(row)
    book.save(path := tmp_path / "norms.XLSX")
    pd.testing.assert_frame_equal(
        read_ratings(path), EXPECTED, check_names=False, check_index_type=False
    )
    sheet["B5"] = "high"
    book.save(path)
    with pytest.raises(InputError, match="norms.XLSX, line 5: 'high'"):
        read_ratings(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="norms.XLSX: cannot be read as a workbook"):
        read_ratings(path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Word\tBigram\tConc.M\tConc.SD\ncup\t0\t4.9\t0.3", {"concreteness": {"cup": 4.9}}),
        ("word,fam,imag\ncup,595,\nkopje,62,", {"familiarity": {"cup": 5.95, "kopje": 0.62}}),
        ("word,fam\nkopje,0.43", {"familiarity": {"kopje": 0.43}}),
        (
            'word,fam,note\ncup,5,"two,\nlines"\nhat,4,6" wide',
            {"familiarity": {"cup": 5, "hat": 4}},
        ),
    ],
)
def test_a_file_gives_the_scales_that_it_has(tmp_path, text, expected):
    (path := tmp_path / "ratings.txt").write_text(text)
    assert read_ratings(path).to_dict() == expected


def test_chapter_7_regresses_on_the_one_scale_of_a_file(tmp_path):
    scores = read_outcomes("answers", ["octobert"]).query("split == 'analysis'")
    surprisal = -scores.groupby("word")["log_prob"].mean()
    rating = (1 + 4 * surprisal / surprisal.max()).iloc[1:].rename("Conc.M")  # one word has none
    rating.to_csv(path := tmp_path / "one.txt", sep="\t", index_label="Word")
    study = Study("flickr-cpu", out=tmp_path, overrides={"predictors.ratings": path}, recorded=True)
    execute(find_notebooks(["07"])[0], tmp_path / "executed.ipynb", study)

    fit = pd.read_csv(study.figures / "figure_7.csv")
    fit = fit.query("model == 'octobert' and outcome == 'log_ppl'").set_index("predictor")
    assert "concreteness" in fit.index and not {"familiarity", "imageability"} & {*fit.index}
    assert fit.loc["concreteness", "beta"] == pytest.approx(surprisal.std(), abs=0.1)
    assert fit["n"].max() <= len(surprisal) - 1


def test_the_real_files_are_read():
    folder = folder_in("OCTOBERT_NORMS")
    mrc, glasgow = (read_ratings(folder / name) for name in ("mrc.csv", "GlasgowNorms.csv"))
    assert len(mrc.reindex(load_profile("paper").gova.seen).dropna()) == 47
    assert len(glasgow.dropna()) > 4500
    assert mrc["concreteness"].corr(glasgow["concreteness"]) > 0.9
