import random

import pytest

from octobert import InputError
from octobert.data.spelling import normalise_caption


@pytest.mark.parametrize(
    ("typed", "spelt"),
    [
        (" A  man's\xa0[MASK], 2.5 m long.", "A man 's <mask> , 2.5 m long ."),
        (
            "The <Mask>’s dog doesn't sit,\u200bit runs!",
            "The <mask> 's dog does n't sit , it runs !",
        ),
        ("A “big” (middle-aged) man...", 'A " big " ( middle-aged ) man ...'),
        ("1,000 dogs' bowls at 5:30 o'clock", "1,000 dogs ' bowls at 5:30 o'clock"),
        ("A cafe\u0301.It is <mask>-haired", "A café . It is <mask>-haired"),
        ("Mr. Li's U.S. flag on Main St.", "Mr. Li 's U.S. flag on Main St ."),
        ("A&nbsp;<mask> &#160;runs", "A <mask> runs"),
        (r"A\n<mask>\twith\r\neyes<br>closed", "A <mask> with eyes closed"),
        ('<p class="x">A <b><mask></b> **runs**.</p>', "A <mask> runs ."),
        ("</s> stays <b>", "< /s > stays < b >"),
    ],
)
def test_typed_captions(typed, spelt):
    assert normalise_caption(typed).text == normalise_caption(spelt).text == spelt


def test_spans_keep_their_words_whatever_is_typed_around_them():
    rng = random.Random(0)
    pieces = [
        "dog",
        "é",
        "e\u0301",
        "'s",
        "'",
        ".",
        ",",
        " ",
        "  ",
        "\xa0",
        "2",
        "-",
        '"',
        "\t",
        "n't",
    ]
    for _ in range(2000):
        before, after = ("".join(rng.choices(pieces, k=rng.randrange(6))) for _ in range(2))
        spelt = normalise_caption(f"{before} zebu\u0301 kite {after}")
        start, end = spelt.span(len(before), len(before) + 12)  # it starts and ends on a space
        assert spelt.text[start:end] == "zebú kite"


def test_flickrs_own_captions_are_left_as_they_are(flickr):
    texts = [caption.text for caption in flickr.captions[::10]]
    assert sum(normalise_caption(text).text != text for text in texts) < len(texts) / 500


def test_an_endless_caption_is_refused():
    with pytest.raises(InputError, match="the limit is 2,000"):
        normalise_caption("a" * 10**7)
