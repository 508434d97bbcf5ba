"""Tables of trials as spreadsheets and statistics programs save them."""

import datetime
import json
import tracemalloc

import pytest
from openpyxl import Workbook
from PIL import Image

from octobert import InputError
from octobert.data.readers.trials import read_trials

HEADER, ROW = ["image", "caption", "word"], ["cat.png", "A <mask>.", "cat"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (9, 9)).save("cat.png")
    return tmp_path


def workbook(*rows):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    return book


def read_book(book):
    book.save("trials.xlsx")
    return list(read_trials("trials.xlsx").values())


def read_text(folder, text, name="trials.csv"):
    (folder / name).write_text(text)
    return list(read_trials(name).values())


def test_hidden_sheets_are_left_out_and_two_visible_tables_are_refused():
    book = workbook(HEADER, ["cat.png", "A <mask>.", "old"])
    book.create_sheet("Notes").append(["About this study"])
    final = book.create_sheet("Final")
    final.append(HEADER)
    final.append(ROW)
    with pytest.raises(InputError, match="sheets 'Sheet' and 'Final'"):
        read_book(book)
    book["Sheet"].sheet_state = "hidden"
    assert [trial.question.words for trial in read_book(book)] == [["cat"]]


def test_a_merged_cell_fills_its_rows():
    book = workbook(HEADER, ROW, [None, "A <mask>.", "dog"], [None, "A <mask>.", "dog"])
    book.active.merge_cells("A2:A3")
    assert [trial.columns["image"] for trial in read_book(book)] == ["cat.png", "cat.png", ""]


@pytest.mark.parametrize(("cell", "message"), [("#N/A", "error #N/A"), ('="a"&".png"', "formula")])
def test_a_cell_with_no_value_is_named_unless_the_column_is_the_user_s(cell, message):
    with pytest.raises(InputError, match=f"cell A3 holds .*{message}"):
        read_book(workbook(HEADER, ROW, [cell, *ROW[1:]]))
    assert read_book(workbook([*HEADER, "x"], [*ROW, cell]))[0].columns["x"] == cell


def test_values_come_back_as_the_spreadsheet_shows_them():
    values = [1, True, datetime.date(2024, 3, 5), 0.1 + 0.2, 7, "two\nlines"]
    book = workbook([*HEADER, "x"], *([*ROW, value] for value in values))
    book.active["D6"].number_format = "000"
    shown = [trial.columns["x"] for trial in read_book(book)]
    assert shown == ["1", "TRUE", "2024-03-05", "0.3", "007", "two\nlines"]


def test_a_stray_cell_far_away_costs_little_memory():
    book = workbook(HEADER, ROW)
    book.active["ZZ100000"] = " "
    tracemalloc.start()
    try:
        assert len(read_book(book)) == 1
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()


def test_an_old_workbook_gets_advice(folder):
    with pytest.raises(InputError, match="Save it as .xlsx"):
        read_text(folder, "", "trials.xls")


def test_a_quoted_cell_may_hold_commas_and_line_breaks(folder):
    (trial,) = read_text(folder, 'image,caption\ncat.png,"A small, grey, quiet <mask>\nsleeps."\n')
    assert trial.question.caption == "A small, grey, quiet <mask>\nsleeps."


def test_unnamed_columns_and_names_that_resemble_ours_are_the_user_s(folder):
    (trial,) = read_text(folder, ",image,caption,world,,\n0,cat.png,A <mask>.,1,,check")
    assert list(trial.columns.values()) == ["0", "cat.png", "A <mask>.", "1", "check"]
    own = {"site": 1, "side": "left", "phrase_id": 3, "phase": 2, "world": 4}
    line = json.dumps({"image": None, "caption": "A <mask>."} | own)
    assert read_text(folder, line, "trials.jsonl")[0].extra == own


def test_r_s_missing_value_is_no_image_unless_such_a_file_exists(folder):
    text = '"","image","caption"\n"1",NA,"A <mask>."'
    assert read_text(folder, text)[0].question.image is None
    (folder / "cat.png").rename("NA")
    assert read_text(folder, text)[0].question.image.name == "NA"


def test_an_image_is_found_in_any_letter_case(folder):
    (folder / "Stim").mkdir()
    image = (folder / "cat.png").rename(folder / "Stim" / "cat.PNG")
    (trial,) = read_text(folder, "image,caption\nstim\\Cat.png,A <mask>.")
    assert trial.question.image.samefile(image)
