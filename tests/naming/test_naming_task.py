"""Regions, names and splits, from captions and from ReferIt."""

import json

import numpy as np
import pytest
from conftest import folder_in
from PIL import Image
from scipy.io import savemat

from octobert import InputError
from octobert.data import Caption, Phrase, Picture
from octobert.data.records import ContentWord
from octobert.naming import build_task, regions
from octobert.naming.referit import read_referit
from octobert.naming.regions import Referent, names_of, referents_of
from octobert.naming.task import plural_pairs

PICTURE = Picture("1", None, 400, 300, "train")
SAID = {"1_1": ["red car", "car left of tree"], "2_1": ["the tree"], "6_1": ["a tree", "car"]}


@pytest.fixture(params=["json", "masks"])
def referit(request, tmp_path):
    """Three regions of 40×30 pictures. Image 6 is the last fifth of the test list."""
    (images := tmp_path / "00" / "images").mkdir(parents=True)
    for region in SAID:
        Image.new("RGB", (40, 30), (40 * int(region[0]), 0, 0)).save(images / f"{region[0]}.jpg")
    (tmp_path / "referit_trainval_imlist.txt").write_text("1\r\n\r\n", encoding="utf-8-sig")
    (tmp_path / "referit_test_imlist.txt").write_text("2\n3\n4\n5\n6\n")
    if request.param == "json":
        for name, content in {
            "query_all": SAID,
            "bbox": dict.fromkeys(SAID, [10, 3, 19, 29]),
            "imsize": {f"{region[0]}.jpg": [40, 30] for region in SAID},
        }.items():
            (tmp_path / f"referit_{name}.json").write_text(json.dumps(content))
        return tmp_path
    (masks := tmp_path / "00" / "segmentation_masks").mkdir()
    mask = np.full((30, 40), -1)
    mask[3, 10] = mask[29, 19] = 0
    for region in SAID:
        savemat(masks / f"{region}.mat", {"segimg_t": mask})
    games = (f"{region}.jpg~{words}~.5~.5\r\n" for region in SAID for words in SAID[region])
    (tmp_path / "RealGames.txt").write_text("".join(games), encoding="utf-8-sig")
    return tmp_path


def test_both_layouts_of_referit_give_the_same_regions(referit):
    referents = read_referit(referit)
    assert [list(r.expressions) for r in referents] == list(SAID.values())
    assert [r.tested for r in referents] == [False, False, True]
    assert {r.box for r in referents} == {(0.25, 0.1, 0.5, 1)}


def test_a_broken_referit_file_is_named(referit):
    name = "RealGames.txt" if (referit / "RealGames.txt").exists() else "referit_bbox.json"
    (referit / name).write_text("\n{oops")
    with pytest.raises(InputError, match=f"{name}.*line 2"):
        read_referit(referit)


def test_real_referit_has_the_papers_split():
    referents = read_referit(folder_in("OCTOBERT_REFERIT"))
    counts = [sum(len(r.expressions) for r in referents if r.tested == side) for side in (0, 1)]
    assert counts == [108_071, 12_010]


def test_a_name_without_a_vector_is_reported_and_left_out(referit, new_study):
    (vectors := referit / "vectors.txt").write_text("car 1 0\ntree 0 2\nred 0 0\n")
    naming = {"referit": referit, "vectors": vectors, "names": ["car", "tree", "red", "gone"]}
    task = build_task(new_study({"naming": naming}))
    assert (task.words, task.without_vector) == (["car", "tree"], ("red", "gone"))
    assert task.train.names.tolist() == [[True, True], [False, True]]
    assert task.test.features[0, -7:-3] == pytest.approx([0.25, 0.1, 0.5, 1])


@pytest.mark.parametrize(
    ("expression", "in_a_test"),
    [
        ("Big CAR, on the left", {"car"}),
        ("car  left of us", set()),
        ("not a car", set()),
        ("car with a knot", {"car"}),
        ("car near tree", set()),
    ],
)
def test_only_tests_lose_their_unclear_expressions(expression, in_a_test):
    tested = Referent(Picture("2", None, 1, 1, "test"), (0, 0, 1, 1), (expression,))
    assert names_of(tested, {"car", "tree"}) == in_a_test
    assert "car" in names_of(tested._replace(picture=PICTURE), {"car", "tree"})


@pytest.mark.parametrize("typed", ["the caf\u00e9", " The\u00a0CAFE\u0301. "])
def test_a_name_is_found_however_it_is_typed(typed):
    referent = Referent(PICTURE, (0, 0, 1, 1), (typed,))
    assert names_of(referent, {"caf\u00e9", "cafe"}) == {"caf\u00e9"}


def test_a_phrase_names_the_box_around_all_its_boxes():
    boxes = (0.1, 0.2, 0.3, 0.4), (0.5, 0.1, 0.6, 0.3)
    first = Caption(
        PICTURE,
        "Toy Dogs in red",
        (Phrase(0, 8, boxes), Phrase(12, 15, boxes[:1])),
        (
            ContentWord(0, 3, "NOUN", ""),
            ContentWord(4, 8, "NOUN", ""),
            ContentWord(12, 15, "ADJ", ""),
        ),
    )
    second = Caption(PICTURE, "pets", (Phrase(0, 4, boxes),), (ContentWord(0, 4, "NOUN", ""),))
    assert referents_of([first, second]) == [(PICTURE, (0.1, 0.1, 0.6, 0.4), ("dogs", "pets"))]


def test_position_features_by_hand():
    corner = Referent(PICTURE, (0, 0, 0.5, 0.25), ())  # its centre is (100, 37.5)
    expected = [0, 0, 0.5, 0.25, 0.125, 4 / 3, np.hypot(100, 112.5) / 250]
    assert regions.position_features(corner) == pytest.approx(expected)


def test_no_region_with_a_zero_shot_name_is_trained_on(smoke):
    task = build_task(smoke)
    unseen = {"animal", "car", "apple"}
    zero_shot = task.hold_out(unseen)
    tainted = [r for r in task.train.referents if unseen & set(r.expressions)]
    assert any(set(r.expressions) - unseen for r in tainted)  # these have a familiar name too
    assert set(zero_shot.train.referents) == set(task.train.referents) - set(tainted)
    rows = [task.train.referents.index(referent) for referent in zero_shot.train.referents]
    assert (zero_shot.train.features == task.train.features[rows]).all()
    assert {zero_shot.words[word] for word in zero_shot.test.names.nonzero()[1]} == unseen
    assert not {r.picture for r in task.train.referents} & {r.picture for r in task.test.referents}

    paired = task.hold_out(["car"], ["car", "dog"])
    assert all("dog" in r.expressions for r in paired.train.referents)
    assert sorted(paired.words) == ["car", "dog"]


def test_region_features_are_computed_once(smoke, monkeypatch):
    first = build_task(smoke)
    monkeypatch.setattr(regions, "Backbone", None)
    assert (build_task(smoke).train.features == first.train.features).all()


def test_plural_pairs():
    words = ["man", "men", "lady", "ladies", "glass", "glasses", "leaf", "leaves", "jeans", "cat"]
    assert plural_pairs(words) == list(zip(words[:8:2], words[1:8:2], strict=True))
