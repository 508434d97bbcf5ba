import json

import pytest
from PIL import Image

from octobert import InputError
from octobert.cli import main
from octobert.data import read_flickr

# Invented, in the format of Flickr30K Entities.
SENTENCES = """\
[/EN#1/animals A zebu] licks [/EN#2/other/scene two kites] near [/EN#3/scene the fjord] .
[/EN#4/animals The beast] rests .
Nothing here has a box .
"""
XML = """\
<annotation>
<size><width>200</width><height>100</height></size>
<object><name>1</name><name>4</name>
<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>100</xmax><ymax>100</ymax></bndbox></object>
<object><name>2</name>
<bndbox><xmin>101</xmin><ymin>11</ymin><xmax>150</xmax><ymax>20</ymax></bndbox></object>
<object><name>2</name>
<bndbox><xmin>151</xmin><ymin>51</ymin><xmax>200</xmax><ymax>75</ymax></bndbox></object>
<object><name>3</name><scene>1</scene></object>
</annotation>
"""


@pytest.fixture
def folder(tmp_path):
    for name in ("Sentences", "Annotations", "flickr30k-images"):
        (tmp_path / name).mkdir()
    for image, split in (("7", "train"), ("8", "val"), ("9", "test")):
        (tmp_path / "Sentences" / f"{image}.txt").write_text(SENTENCES)
        (tmp_path / "Annotations" / f"{image}.xml").write_text(XML)
        (tmp_path / f"{split}.txt").write_text(f"{image}\n")
    Image.new("RGB", (30, 30)).save(tmp_path / "flickr30k-images" / "7.JPG")
    return tmp_path


def test_phrases_get_their_chains_boxes_as_fractions_of_the_annotated_size(folder):
    first, second, third = read_flickr(folder).captions[:3]
    assert first.text == "A zebu licks two kites near the fjord ."
    assert {first.text[p.start : p.end]: p.boxes for p in first.phrases} == {
        "A zebu": ((0, 0, 0.5, 1),),
        "two kites": ((0.5, 0.1, 0.75, 0.2), (0.75, 0.5, 1, 0.75)),
    }
    assert second.phrases[0].boxes == ((0, 0, 0.5, 1),)
    assert third.phrases == ()


@pytest.mark.parametrize("inner", ["Images", "flickr30k_images/flickr30k_images"])
def test_photographs_are_found_where_other_copies_keep_them(folder, inner):
    (nested := folder / inner).mkdir(parents=True)
    (folder / "flickr30k-images/7.JPG").rename(nested / "7.jfif")
    (nested / "flickr30k_images").mkdir()
    Image.new("RGB", (30, 30)).save(nested / "flickr30k_images/7.jpg")
    assert [picture.path for picture in read_flickr(folder).pictures] == [
        nested / "7.jfif",
        None,
        None,
    ]


def test_an_accent_is_one_character_however_it_was_saved(folder):
    sentence = "[/EN#1/other A cafe\N{COMBINING ACUTE ACCENT}] ."
    (folder / "Sentences" / "7.txt").write_text(sentence, encoding="utf-8")
    assert read_flickr(folder).captions[0].text == "A caf\N{LATIN SMALL LETTER E WITH ACUTE} ."


def test_inspect_reports_a_subset_of_the_photographs(folder, capsys):
    assert main(["inspect", str(folder), "--json", "--draw", str(folder / "a.png")]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report.pop("where")["images with no photograph, not used"] == ["image 8", "image 9"]
    assert Image.open(report.pop("sheet")).width > 100
    assert report == {
        "faults": [],
        "images": 3,
        "photographs": 1,
        "captions": 9,
        "boxes": 9,
        "notes": {
            "images with no photograph, not used": 2,
            "captions with no box, used for words alone": 3,
        },
    }


def test_files_as_windows_saves_them_read_the_same(folder):
    clean = read_flickr(folder)
    for path in [*folder.rglob("*.txt"), *folder.rglob("*.xml")]:
        text = path.read_text().replace("\n", "\r\n\r\n").replace(" ", "  ")
        path.write_bytes(f"\ufeff{text}".encode())
    for stray in (".DS_Store", "._7.txt", "Thumbs.db"):
        (folder / "Sentences" / stray).write_bytes(b"\xff\x00")
    corpus = read_flickr(folder)
    assert corpus.notes.pop("stray files, ignored") == 3
    assert corpus == clean


@pytest.mark.parametrize(
    ("left", "right", "boxes", "note"),
    [
        (151, 260, [(0.75, 0.5, 1, 0.75)], "boxes past the border, clipped"),
        (200, 151, [(0.75, 0.5, 1, 0.75)], "boxes with swapped corners, put in order"),
        (201, 260, [], "boxes with no area inside the image, left out"),
    ],
)
def test_a_faulty_box_is_mended_and_counted(folder, left, right, boxes, note):
    xml = XML.replace("<xmax>200", f"<xmax>{right}").replace("<xmin>151", f"<xmin>{left}")
    (folder / "Annotations/7.xml").write_text(xml)
    corpus = read_flickr(folder)
    assert list(corpus.captions[0].phrases[1].boxes[1:]) == boxes
    assert corpus.notes.where[note] == [f"{folder / 'Annotations/7.xml'}, line 8"]


@pytest.mark.parametrize(
    ("file", "content", "complaint"),
    [
        ("Sentences/8.txt", SENTENCES.replace("beast]", "beast"), "8.txt, line 2"),
        ("Sentences/8.txt", "", "8.txt: holds no caption"),
        ("Annotations/8.xml", XML[:130], "8.xml, line 4: malformed XML"),
        ("Annotations/8.xml", XML.replace(">101<", ">ten<"), "8.xml, line 6: xmin is 'ten'"),
        ("Sentences/8.txt", "word " * 500, "8.txt, line 1: the caption has 2,499 characters"),
        ("Annotations/8.xml", XML.replace("<ymax>20</ymax>", ""), "line 6: <bndbox> lacks ymax"),
        ("Annotations/8.xml", XML.replace("<width>200", "<width>0"), "8.xml, line 2"),
        ("Annotations/8.xml", None, "8.xml: no such file"),
        ("val.txt", None, "val.txt: No such file"),
        ("val.txt", "8\n7\n", "val.txt, line 2: 7 is also in train.txt"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(folder, file, content, complaint):
    (folder / file).unlink()
    if content is not None:
        (folder / file).write_text(content)
    with pytest.raises(InputError, match=complaint):
        read_flickr(folder)


def test_the_real_corpus_has_its_published_counts(flickr):
    counts = flickr.counts()
    assert (counts["images"], counts["captions"], counts["boxes"]) == (31_783, 158_915, 275_775)
    assert sum(not c.phrases for c in flickr.captions if c.picture.split == "train") == 749
