"""`word` and `name` may be a list's heading, or among its words."""

import pandas as pd
import pytest

from octobert import InputError
from octobert.data.readers.tables import read_word_list


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.txt", "pizza, name, stove\ndonkey, cafe, sink", "pizza name stove donkey cafe sink"),
        ("a.txt", "word; pizza\ncafe", "word pizza cafe"),
        ("a.txt", "name\npizza", "name pizza"),
        ("a.csv", "pizza,word,stove", "pizza word stove"),
        ("a.txt", "word\npizza\nword", "pizza word"),
        ("a.csv", "word,gloss\npizza,food", "pizza"),
        ("a.csv", "sep=;\nValues\nword;pos\npizza;noun", "pizza"),
        ("a.txt", "```\nword,pos\npizza,noun\n```", "pizza"),
        ("a.txt", "```txt\npizza\n```", "pizza"),
        ("a.csv", "Name\npizza", "pizza"),
        ("a.txt", "word\tpos\npizza\tnoun", "pizza"),
    ],
)
def test_no_word_is_taken_for_a_heading(tmp_path, name, text, words):
    (path := tmp_path / name).write_text(text)
    assert read_word_list(path) == words.split()


@pytest.mark.parametrize(("name", "top"), [("a.csv", "pizza,name"), ("a.txt", "word,gloss")])
def test_a_table_that_could_be_read_both_ways_is_refused(tmp_path, name, top):
    (path := tmp_path / name).write_text(f"{top}\ndonkey,cafe")
    with pytest.raises(InputError, match=f"{name}, line 1: may be a header or words"):
        read_word_list(path)


def test_a_workbook_gives_its_column(tmp_path):
    pd.DataFrame({"Word": ["pizza", "null"]}).to_excel(path := tmp_path / "a.xlsx")
    assert read_word_list(path) == ["pizza", "null"]


def test_a_table_with_no_column_of_words_is_not_read_as_a_list(tmp_path):
    (path := tmp_path / "a.csv").write_text("term,pos\npizza,noun")
    with pytest.raises(InputError, match="no line names the columns word"):
        read_word_list(path)
