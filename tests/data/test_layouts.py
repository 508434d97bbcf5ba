"""Corpora as other tools and other machines leave them. The cup is at `CUP` in every one."""

import json
import shutil

import pytest
from PIL import Image

from octobert import InputError, load_profile, read_corpus
from octobert.cli import main
from octobert.cli.inspection import inspect

CAPTION, CORNERS, CUP = "A red cup on a table.", [20, 10, 80, 50], (0.1, 0.1, 0.4, 0.5)


def photograph(path, colour="red", size=(200, 100), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, colour).save(path, **options)
    return path


def coco(path, name="p.jpg", size=(200, 100), **outer):
    image = {"id": 0, "file_name": name, "width": size[0], "height": size[1], "caption": CAPTION}
    box = {"image_id": 0, "bbox": [20, 10, 60, 40], "tokens_positive": [[0, 9]]}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"images": [image], "annotations": [box], **outer}))
    return path


def lines(folder, *changes, box=CORNERS):
    line = {"image": "p.jpg", "caption": CAPTION, "phrases": [{"text": "cup", "boxes": [box]}]}
    (folder / "c.jsonl").write_text("\n".join(json.dumps(line | change) for change in changes))
    return folder


def boxes(corpus):
    return [
        box for caption in corpus.captions for phrase in caption.phrases for box in phrase.boxes
    ]


def test_identical_copies_are_one_photograph(tmp_path):
    outer = photograph(tmp_path / "images/p.jpg")
    shutil.copytree(outer.parent, tmp_path / "images/images")
    assert [p.path for p in read_corpus(coco(tmp_path / "val.json")).pictures] == [outer]


def test_every_path_to_a_file_is_one_photograph(tmp_path):
    real = photograph(tmp_path / "images/p.jpg")
    (tmp_path / "link").symlink_to("images")
    for loop in ("up", "back"):
        (tmp_path / "images" / loop).symlink_to(tmp_path)
    (tmp_path / "hard.jpg").hardlink_to(real)
    names = ["images/p.jpg", "link/p.jpg", "link/../images/p.jpg", "p.jpg", "hard.jpg", str(real)]
    corpus = read_corpus(lines(tmp_path, *({"image": name} for name in names)))
    assert [p.id for p in corpus.pictures] == ["images/p.jpg"] and boxes(corpus) == [CUP] * 6


@pytest.mark.parametrize(("file", "image"), [("", ""), ("", "images"), ("annotations", "images")])
def test_each_split_may_have_a_folder_and_the_same_names(tmp_path, file, image):
    for split, colour in {"train": "red", "valid": "blue", "test": "green"}.items():
        photograph(tmp_path / split / image / "p.jpg", colour)
        coco(tmp_path / split / file / "_annotations.coco.json")
    (tmp_path / "test" / image / "p.jpg").unlink()
    assert {p.split: p.path for p in read_corpus(tmp_path).pictures} == {
        "train": tmp_path / "train" / image / "p.jpg",
        "val": tmp_path / "valid" / image / "p.jpg",
        "test": None,
    }


def test_the_corpus_folders_own_name_is_no_split(tmp_path):
    (folder := tmp_path / "test").mkdir()
    corpus = read_corpus(lines(folder, *({"image": f"{n}.jpg"} for n in range(50))))
    assert {p.split for p in corpus.pictures} == {"train", "val", "test"}


@pytest.mark.parametrize("name", ["..\\..\\3\\p.jpg", "C:\\me\\P.JPG", "/gone/p.jpg", "a/3/p.jpg"])
def test_a_path_from_another_machine_is_found_by_its_name(tmp_path, name):
    path = photograph(tmp_path / "a/p.jpg")
    corpus = read_corpus(coco(tmp_path / "train.json", name))
    assert corpus.pictures[0].path == path and boxes(corpus) == [CUP]
    assert corpus.notes == {"photographs not at their path, found by name": 1}
    photograph(tmp_path / "b/p.jpg", "blue")
    with pytest.raises(InputError, match="could be .*a/p.jpg or .*b/p.jpg"):
        read_corpus(tmp_path)


def test_a_missing_photograph_does_not_borrow_its_namesake(tmp_path):
    path = photograph(tmp_path / "a/p.jpg")
    corpus = read_corpus(lines(tmp_path, {"image": "/gone/b/p.jpg"}, {"image": "/gone/a/p.jpg"}))
    assert [p.path for p in corpus.pictures] == [None, path]


def test_two_files_may_have_different_stale_paths_to_one_photograph(tmp_path):
    path = photograph(tmp_path / "a/p.jpg")
    coco(tmp_path / "one.json", "gone/3/p.jpg"), coco(tmp_path / "two.json", "C:\\me\\p.jpg")
    assert [p.path for p in read_corpus(tmp_path).pictures] == [path]
    coco(tmp_path / "two.json", "/gone/a/p.jpg")
    assert [p.path for p in read_corpus(tmp_path).pictures] == [None, path]


@pytest.mark.parametrize("name", ["train.jsonl", "train.json"])
@pytest.mark.parametrize(
    "region",
    [
        {"bbox": CORNERS, "phrase": "cup red", "tokens_positive": [[0, 1], [2, 9]]},
        {"bbox": [CORNERS], "phrase": "a red cup"},
        {"bbox": CORNERS, "phrase": ["A red", "cup"]},
    ],
)
def test_odvg(tmp_path, name, region):
    photograph(tmp_path / "p.jpg")
    grounding = {"caption": CAPTION, "regions": [region, {"bbox": CORNERS, "phrase": "yak"}]}
    line = {"filename": "p.jpg", "height": 100, "width": 200, "grounding": grounding}
    (tmp_path / name).write_text(json.dumps(line))
    corpus = read_corpus(tmp_path)
    assert [c.phrases for c in corpus.captions] == [((0, 9, (CUP,)),)]
    assert corpus.notes == {"boxes that point at no word, left out": 1}


def test_the_note_on_turned_boxes_names_the_switch_that_leaves_them(tmp_path):
    (exif := Image.Exif())[274] = 6
    photograph(tmp_path / "p.jpg", size=(100, 200), exif=exif)
    notes = read_corpus(coco(tmp_path / "train.json", size=(100, 200))).notes
    assert '"upright_boxes": true' in str(notes.where)
    file = coco(tmp_path / "train.json", size=(100, 200), upright_boxes=True)
    lines(tmp_path, {"size": [100, 200], "upright_boxes": True})
    assert boxes(read_corpus(file)) == boxes(read_corpus(tmp_path / "c.jsonl")) == [CUP]


@pytest.mark.parametrize("size", [(200, 100), (100, 50)])
def test_a_swapped_size_is_put_right_and_noted(tmp_path, size):
    photograph(tmp_path / "p.jpg", size=size)
    corpus = read_corpus(coco(tmp_path / "train.json", size=(100, 200)))
    assert boxes(corpus) == [CUP] and (corpus.pictures[0].width, len(corpus.notes)) == (200, 1)


def test_a_stretched_copy_keeps_its_stated_size(tmp_path):
    photograph(tmp_path / "p.jpg", size=(60, 80))
    assert boxes(read_corpus(coco(tmp_path / "train.json"))) == [CUP]


def test_fractions_are_not_taken_for_pixels(tmp_path):
    photograph(tmp_path / "p.jpg")
    with pytest.raises(InputError, match="c.jsonl, line 1: the boxes are fractions"):
        read_corpus(lines(tmp_path, {}, box=CUP))
    corpus = read_corpus(lines(tmp_path, {}, {"size": [1, 1]}, box=CUP))
    assert boxes(corpus) == [CUP] and any("fractions" in note for note in corpus.notes)


@pytest.mark.parametrize("order", [1, -1])
def test_one_line_gives_a_photograph_its_split(tmp_path, order):
    corpus = read_corpus(lines(tmp_path, *[{}, {"split": "test"}][::order]))
    assert [caption.picture.split for caption in corpus.captions] == ["test", "test"]


def test_inspect_lists_every_bad_photograph(tmp_path):
    whole = photograph(tmp_path / "p.jpg").read_bytes()
    bad = {"empty.jpg": b"", "page.jpg": b"<html>", "cut.jpg": whole[:-100]}
    for name, content in bad.items():
        (tmp_path / name).write_bytes(content)
    lines(tmp_path, *({"image": name} for name in [*bad, "p.jpg", *bad]))
    _, faults, samples = inspect(tmp_path, load_profile("smoke").model)
    assert [fault.partition(":")[0] for fault in faults] == [str(tmp_path / name) for name in bad]
    assert [caption.picture.id for caption in samples] == ["p.jpg"]
    with pytest.raises(InputError, match="line 1: .*empty.jpg: cannot be read"):
        read_corpus(tmp_path)


@pytest.mark.parametrize("sheet", ["p.png", "link.png"])
def test_inspect_refuses_to_draw_over_a_photograph(tmp_path, sheet, capsys):
    (tmp_path / "link.png").symlink_to(photograph(tmp_path / "p.png"))
    command = ["inspect", str(lines(tmp_path, {"image": "p.png"})), "--draw"]
    assert [main([*command, str(tmp_path / "sheet.png")]) for _ in range(2)] == [0, 0]
    assert main([*command, str(tmp_path / sheet)]) == 2
    assert "not as `inspect` wrote it" in capsys.readouterr().err
