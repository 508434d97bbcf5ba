"""Inputs that are easy to misread give the right value, or a refusal that names the cause."""

import json
import shutil
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from data.test_layouts import CAPTION, CORNERS, CUP, boxes, coco, lines, photograph
from PIL import Image, PngImagePlugin

from octobert import InputError, load_profile, read_corpus, write_lines
from octobert.data import open_image
from octobert.data.gova import curate
from octobert.data.photographs import orientation, upright_size
from octobert.data.readers.norms import read_authors_words
from octobert.data.readers.tables import read_word_list
from octobert.data.spelling import find_uses, normalise_caption
from octobert.data.words import Lexicon
from octobert.inputs import picture_of
from octobert.inputs.pixels import View, read_pixels
from octobert.naming.vectors import read_vectors

PIXELS = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)


@pytest.fixture
def folder(tmp_path):
    photograph(tmp_path / "p.jpg")
    return tmp_path


def coco_with(folder, *annotations, caption=CAPTION):
    document = json.loads(coco(path := folder / "c.json").read_text())
    document["images"][0]["caption"] = caption
    document["annotations"] = [document["annotations"][0] | change for change in annotations]
    path.write_text(json.dumps(document))
    return path


def odvg(folder, caption, phrase):
    grounding = {"caption": caption, "regions": [{"bbox": CORNERS, "phrase": phrase}]}
    line = {"filename": "p.jpg", "width": 200, "height": 100, "grounding": grounding}
    (folder / "c.jsonl").write_text(json.dumps(line))
    return folder


def phrases(corpus):
    return [c.text[p.start : p.end] for c in corpus.captions for p in c.phrases]


def cups(*corners):
    return [{"phrases": [{"text": "cup", "boxes": [box]}]} for box in corners]


def test_boxes_in_the_other_format_are_refused(folder):
    sized = [[20, 10, 60, 40], [110, 50, 60, 40], [125, 8, 60, 40]]
    with pytest.raises(InputError, match="line 2: 2 of .* 3 boxes .* only as x, y, width, height"):
        read_corpus(lines(folder, *cups(*sized)))
    cornered = [{"bbox": [x, y, x + width, y + height]} for x, y, width, height in sized]
    with pytest.raises(InputError, match="only as x0, y0, x1, y1"):
        read_corpus(coco_with(folder, *cornered))


def test_one_swapped_box_among_good_ones_is_mended(folder):
    assert boxes(read_corpus(lines(folder, *cups(CORNERS, CORNERS, [80, 50, 20, 10])))) == [CUP] * 3


@pytest.mark.parametrize("opening", ["🎉 ", "🎉🎉🎉 ", "Café été: "])
@pytest.mark.parametrize(("codec", "width"), [("utf-32-le", 4), ("utf-16-le", 2), ("utf-8", 1)])
def test_spans_may_count_characters_utf_16_units_or_bytes(folder, opening, codec, width):
    start, caption = len(opening.encode(codec)) // width, opening + CAPTION
    span = [start, start + 9]
    coco_with(folder, {"tokens_positive": [span]}, caption=caption)
    stated = [{"span": span, "text": text, "boxes": [CORNERS]} for text in (None, "a red cup")]
    lines(folder, *({"caption": caption, "phrases": [phrase]} for phrase in stated))
    assert phrases(read_corpus(folder)) == ["A red cup"] * 3


@pytest.mark.parametrize(
    ("bbox", "degrees"), [([30, 0, 40, 60], 90), ([30, 0, 40, 60], -90), ([20, 10, 60, 40], 180)]
)
def test_a_rotated_box_becomes_the_box_around_it(folder, bbox, degrees):
    path = coco_with(folder, {"bbox": bbox, "attributes": {"rotation": degrees}})
    assert boxes(read_corpus(path)) == [CUP]


@pytest.mark.parametrize("order", [1, -1])
def test_a_photograph_with_a_copy_in_test_is_never_trained_on(folder, order):
    shutil.copy(folder / "p.jpg", folder / "q.jpg")
    stated = [{"split": "train"}, {"image": "q.jpg", "split": "test"}]
    corpus = read_corpus(lines(folder, *stated[::order]))
    assert [p.split for p in corpus.pictures] == ["test"] and len(corpus.captions) == 2


def test_every_spelling_of_a_word_counts_as_that_word(folder):
    words = ["cup", "CUP", "Cup", "cu\xadp", "ｃｕｐ", "café", "cafe\u0301"]
    lines(folder, *({"caption": word, "phrases": []} for word in words))
    assert Lexicon(read_corpus(folder).captions).captions_with == {"cup": 5, "café": 2}


def test_a_label_map_is_a_stray_file(folder):
    (folder / "label_map.json").write_text('{"0": "cup"}')
    corpus = read_corpus(odvg(folder, CAPTION, "A red cup"))
    assert boxes(corpus) == [CUP] and corpus.notes["stray files, ignored"] == 1


def test_plain_coco_is_named(folder):
    images = [{"id": 1, "file_name": "p.jpg"}]
    (folder / "instances.json").write_text(json.dumps({"images": images, "annotations": []}))
    with pytest.raises(InputError, match="is plain COCO.* needs a `caption`"):
        read_corpus(folder)


def test_an_odvg_phrase_that_occurs_twice_keeps_its_box(folder):
    corpus = read_corpus(odvg(folder, "A cup, and tea in a cup.", "a cup"))
    assert phrases(corpus) == ["A cup", "a cup"] and boxes(corpus) == [CUP, CUP]


@pytest.mark.parametrize(("key", "meant"), [("splt", "split"), ("Sise", "size")])
def test_a_misspelt_key_is_refused_and_an_unknown_one_is_not(folder, key, meant):
    with pytest.raises(InputError, match=f"line 1: .* misspelling of '{meant}'"):
        read_corpus(lines(folder, {key: "test" if meant == "split" else [400, 300]}))
    own_keys = {"site": "Paris", "side": 2, "split_id": "a", "phrase_id": 7}
    assert boxes(read_corpus(lines(folder, own_keys))) == [CUP]
    assert boxes(read_corpus(lines(folder, {"id": 7, "image_id": 7, "source": "me"}))) == [CUP]


def test_a_lone_file_with_test_in_its_name_is_not_all_tests(tmp_path):
    lines(tmp_path, *({"image": f"{n}.jpg"} for n in range(50)))
    path = (tmp_path / "c.jsonl").rename(tmp_path / "my_test.jsonl")
    assert {p.split for p in read_corpus(path).pictures} == {"train", "val", "test"}
    (tmp_path / "my_train.jsonl").touch()
    assert {p.split for p in read_corpus(path).pictures} == {"test"}
    with pytest.raises(InputError, match="Every photograph is in val or test.*file's or folder's"):
        curate(read_corpus(path).captions, load_profile("smoke").gova)


def test_a_word_that_stands_alone_wins_over_one_inside_a_word():
    assert find_uses("shirt", "A shirt beside a t-shirt .") == [(2, 7)]
    assert find_uses("shirt", "A t-shirt .") == [(4, 9)]


def test_conceptnets_english_keys_are_words_and_other_keys_are_shown(tmp_path):
    (path := tmp_path / "v.txt").write_text("3 2\n/c/de/cup 1 0\n/c/en/cup 0 1\nmug_NOUN 1 1\n")
    assert read_vectors(path, ["cup"])["cup"].tolist() == [0, 1]
    with pytest.raises(InputError, match="'mug_NOUN'"):
        read_vectors(path, ["mug"])


def test_a_pngs_metadata_may_be_large_or_damaged():
    text = PngImagePlugin.PngInfo()
    text.add_text("Comment", "an editor")
    text.add_text("Description", "x" * 2_000_000, zip=True)
    Image.fromarray(PIXELS).save(file := BytesIO(), "PNG", pnginfo=text)
    damaged = file.getvalue().replace(b"an editor", b"an Editor")
    assert np.array_equal(open_image(damaged), PIXELS)


def test_a_deep_tiff_in_which_zero_is_white(tmp_path):
    Image.fromarray(np.uint16([[0, 65535]])).save(path := tmp_path / "a.tif", tiffinfo={262: 0})
    assert np.asarray(open_image(path))[0, :, 0].tolist() == [255, 0]


def test_every_kind_of_picture_gives_the_same_pixels(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (image := Image.fromarray(PIXELS)).save(path := tmp_path / "a.png")
    arrays = PIXELS, PIXELS / 255, np.asarray(image.convert("RGBA"))
    for source in (path, "~/a.png", path.read_bytes(), image, *arrays):
        assert np.array_equal(open_image(source), PIXELS)
        assert (upright_size(source), orientation(source)) == ((8, 6), 1)
        assert np.array_equal(read_pixels(picture_of(source), View(6, 8)), PIXELS)
    pictures = {picture_of(source) for source in (PIXELS, image, PIXELS[::-1], PIXELS[..., 0])}
    assert len(pictures) == len({picture.id for picture in pictures}) == 3


@pytest.mark.parametrize(
    "source", [PIXELS * 1.0, PIXELS.astype(int), PIXELS.T, PIXELS[:0], PIXELS * np.nan, [[0]]]
)
def test_what_is_no_picture_is_refused(source):
    with pytest.raises(InputError, match="must be"):
        picture_of(source)


def test_a_path_may_start_with_a_tilde(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    photograph(folder / "~draft.jpg", "blue")
    lines(folder, {"image": "~/p.jpg"}, {"image": "~draft.jpg"})
    write_lines(read_corpus("~").captions, "~/copy.jsonl")
    assert boxes(read_corpus("~/copy.jsonl")) == [CUP, CUP]
    (folder / "v.txt").write_text("cup 1 0")
    pd.DataFrame({"word": ["cup"]}).to_excel(folder / "w.xlsx")
    assert list(read_vectors("~/v.txt", ["cup"])) == read_word_list("~/w.xlsx") == ["cup"]


def test_a_mistyped_split_does_not_drop_a_row_of_the_authors_results(tmp_path):
    rows = ["model,shots,split,word,log_ppl,iou_all", "octobert,0,seen.,cup,1,0.5"]
    (path := tmp_path / "results.csv").write_text("\n".join(rows))
    with pytest.raises(InputError, match="line 2: the splits are seen and unseen"):
        read_authors_words(path)


def test_a_header_alone_is_no_word_list(tmp_path):
    (path := tmp_path / "words.csv").write_text("word,pos\n")
    with pytest.raises(InputError, match="holds no word"):
        read_word_list(path)


def test_nul_padding_is_no_part_of_a_caption():
    assert normalise_caption("A cup\0\0").text == "A cup"
