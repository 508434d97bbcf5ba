"""Users' own corpora, in MDETR's COCO-style JSON and in our JSON Lines."""

import json

import numpy as np
import pytest
from PIL import Image

from octobert import InputError, Study, read_corpus, write_lines
from octobert.cli import main
from octobert.inputs.pixels import View, read_pixels

NAME = "Café {0} 1.JPG"
CAPTION = "A cafe\u0301,  its\xa0owner's zebu."
SPELT = "A café , its owner 's zebu ."
LEFT, RIGHT = [0, 0, 100, 100], [100, 25, 150, 50]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    Image.new("RGB", (200, 100)).save(tmp_path / "images" / NAME)
    (tmp_path / ".DS_Store").write_bytes(b"\xff\x00")
    (tmp_path / "._train.json").write_bytes(b"\xff\x00")
    return tmp_path


def coco(folder, boxes, file="train.json", **image):
    """`boxes` are pairs of corners and spans."""
    image = {"id": 1, "file_name": NAME, "caption": CAPTION, "width": "200", "height": 100} | image
    annotations = [
        {"image_id": "1", "bbox": [x0, y0, x1 - x0, y1 - y0], "tokens_positive": spans}
        for (x0, y0, x1, y1), spans in boxes
    ]
    (folder / file).write_text(json.dumps({"images": [image], "annotations": annotations}))
    return folder


def lines(folder, *changes):
    line = {"image": f"images\\{NAME}", "caption": CAPTION, "split": "Train", "phrases": []}
    text = "\r\n\r\n".join(json.dumps(line | change) for change in changes)
    (folder / "mine.jsonl").write_text(text, encoding="utf-8-sig")
    return folder


def grounded(corpus):
    (caption,) = corpus.captions
    return {caption.text[p.start : p.end]: list(p.boxes) for p in caption.phrases}


@pytest.mark.parametrize("kind", ["coco", "lines"])
def test_both_formats_keep_their_boxes_through_accents_and_spaces(folder, kind):
    if kind == "coco":  # one span starts on a space, and one phrase comes word by word
        coco(folder, [(LEFT, [[0, 1], [1, 7], [22, 26]]), (RIGHT, [[21, 26]])])
    else:
        cafe = {"Text": "a café", "Boxes": [LEFT]}
        lines(folder, {"phrases": [cafe, {"span": [21, 26], "boxes": [LEFT, RIGHT]}]})
    corpus = read_corpus(folder)
    assert corpus.captions[0].text == SPELT
    assert grounded(corpus) == {
        "A café": [(0, 0, 0.5, 1)],
        "zebu": [(0, 0, 0.5, 1), (0.5, 0.25, 0.75, 0.5)],
    }
    assert corpus.counts() == {"images": 1, "photographs": 1, "captions": 1, "boxes": 2}
    assert corpus.pictures[0].split == "train" and not corpus.notes


@pytest.mark.parametrize(
    ("corners", "spans", "box", "note"),
    [
        ([100, 0, 200, 100], [[22, 26]], (0.5, 0, 1, 1), None),
        ([100, -5, 260, 100], [[22, 99]], (0.5, 0, 1, 1), "boxes past the border, clipped"),
        ([200, 100, 100, 0], [[22, 26]], (0.5, 0, 1, 1), "boxes with swapped corners"),
        ([100, 0, 100, 100], [[22, 26]], None, "boxes with no area"),
        ([200, 0, 300, 100], [[22, 26]], None, "boxes with no area"),
        (LEFT, [[8, 10]], None, "boxes that point at no word"),
        (LEFT, [], None, "boxes that point at no word"),
        (LEFT, [[22, 26], [90, 99]], (0, 0, 0.5, 1), "spans that hold no word"),
    ],
)
def test_a_faulty_box_is_corrected_or_left_out_and_always_reported(
    folder, corners, spans, box, note
):
    corpus = read_corpus(coco(folder, [(corners, spans)]))
    assert [found for (found,) in grounded(corpus).values()] == [box] * bool(box)
    reported = {name: where for name, where in corpus.notes.where.items() if "caption" not in name}
    assert [name.startswith(note) for name in reported] == [True] * bool(note)
    assert all(where == [f"{folder / 'train.json'}, annotations[0]"] for where in reported.values())
    assert corpus.notes["captions with no box, used for words alone"] == (box is None)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_before_an_exif_rotation_stay_on_their_object(folder, orientation):
    stored = Image.new("RGB", (200, 100))
    stored.paste("white", RIGHT)
    (exif := Image.Exif())[274] = orientation
    stored.save(folder / "images" / NAME, exif=exif)
    (caption,) = read_corpus(coco(folder, [(RIGHT, [[22, 26]])])).captions
    assert (caption.picture.width, caption.picture.height) == (100, 200)
    assert read_pixels(caption.picture, View(8, 8, caption.phrases[0].boxes[0])).min() > 150


def test_splits_come_from_file_names_or_else_from_image_names(folder):
    assert read_corpus(coco(folder, [], "final_flickr_val.json")).pictures[0].split == "val"
    lines(folder, *({"image": f"{n}.jpg", "split": None} for n in range(500)))
    corpus = read_corpus(folder / "mine.jsonl")
    assert 370 < sum(picture.split == "train" for picture in corpus.pictures) < 430
    assert corpus.notes["images with no photograph, not used"] == 500


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"phrases": [{"text": "yak", "boxes": [LEFT]}]}, "has 'yak' 0 times"),
        ({"caption": "a b a", "phrases": [{"text": "a", "boxes": []}]}, "so give its `span`"),
        ({"phrases": [{"text": "zebu", "span": [0, 1], "boxes": []}]}, "holds 'A', not 'zebu'"),
        ({"phrases": [{"text": "zebu", "boxes": [[1, 2, 3]]}]}, "phrases.0.boxes.0"),
        (
            {"phrases": [{"text": "zebu", "boxes": [[0, 0, 1, n / 99] for n in range(1, 1002)]}]},
            "1,001 boxes",
        ),
        ({"split": "test"}, "is in test here, and in train before"),
        ({"caption": "A [MASK]."}, "cannot hold <mask>"),
        ({"caption": "a" * 2001}, "the limit is 2,000"),
        ({"format": 2}, "format"),
    ],
)
def test_a_bad_line_is_named(folder, change, complaint):
    with pytest.raises(InputError, match=f"mine.jsonl, line 3: .*{complaint}"):
        read_corpus(lines(folder, {}, change))


def test_a_span_that_was_counted_before_its_accent_was_decomposed_is_accepted(folder):
    lines(folder, {"phrases": [{"text": "A café", "span": [0, 6], "boxes": [LEFT]}]})
    assert grounded(read_corpus(folder)) == {"A café": [(0, 0, 0.5, 1)]}


def test_a_study_reports_what_its_corpus_leaves_out(folder, tmp_path_factory, capsys):
    lines(folder, {}, {"image": "gone.jpg"})
    study = Study("own", folder / "mine.jsonl", tmp_path_factory.mktemp("out"))
    assert len(study.dataset.corpus.captions) == 2
    printed = capsys.readouterr()
    assert "1 images with no photograph, not used" in printed.err and not printed.out


def test_a_bad_coco_entry_is_named(folder):
    with pytest.raises(InputError, match=r"train.json, images\[0\]: width"):
        read_corpus(coco(folder, [], width="wide"))
    (folder / "train.json").write_text('{"images": [],\n "annotations": [}')
    with pytest.raises(InputError, match="train.json, line 2: not JSON"):
        read_corpus(folder)


def test_two_photographs_of_one_name_are_not_guessed_between(folder):
    (folder / "more").mkdir()
    Image.new("RGB", (9, 9)).save(folder / "more" / NAME)
    with pytest.raises(InputError, match="Give its folder"):
        read_corpus(coco(folder, []))


def test_inspect_reports_what_would_stop_a_run(folder, capsys):
    Image.effect_noise((200, 200), 60).save(cut := folder / "cut.jpg")
    cut.write_bytes(cut.read_bytes()[:5000])
    crowd = {"text": "zebu", "boxes": [[n, 0, n + 5, 9] for n in range(15)]}
    lines(folder, {"phrases": [crowd]}, {"image": "cut.jpg"}, {"caption": "$a_$ " * 200})
    assert main(["inspect", str(folder), "--json", "--draw", str(folder / "out/a.png")]) == 2
    printed = capsys.readouterr()
    report = json.loads(printed.out)
    assert "cut.jpg: cannot be read" in printed.err and "the limit is 255" in printed.err
    assert [n for note, n in report["notes"].items() if "than the 14 queries" in note] == [1]
    assert (folder / "out/a.png").exists()


def test_a_corpus_that_is_written_and_read_back_trains(smoke, tmp_path):
    pytest.importorskip("en_core_web_sm")
    write_lines(smoke.dataset.corpus.captions, path := tmp_path / "scenes.jsonl")
    for old, new in zip(smoke.dataset.corpus.captions, read_corpus(path).captions, strict=True):
        assert (old.text, old.picture.split) == (new.text, new.picture.split)
        assert np.allclose(*([b for p in c.phrases for b in p.boxes] for c in (old, new)))
    (tmp_path / "cache").symlink_to(smoke.cache)
    study = Study("smoke", path, tmp_path, overrides={"world": None, "training.steps": 2})
    assert len(study.test(study.model(), study.gova.seen_tests)) == len(study.gova.seen_tests)
