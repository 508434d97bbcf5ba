import bz2
import gzip
import lzma
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest
import spacy

from octobert import InputError
from octobert.naming.vectors import embedding_vectors, read_vectors, spacy_vectors

RAW = {"Dog": [9, 9], "dog": [1.5, -2], "NULL": [0, 0.5], "other": [1, 1]}
EXPECTED = {"dog": pytest.approx([0.6, -0.8]), "null": pytest.approx([0, 1])}
BINARY = b"4 2\n" + b"".join(
    w.encode() + b" " + np.float32(v).tobytes() + b"\n" for w, v in RAW.items()
)


def lines(separator, end="\n"):
    return "".join(separator.join(map(str, [word, *v])) + end for word, v in RAW.items())


def zipped(files):
    with ZipFile(content := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("word2vec.txt", "4 2\n" + lines(" ", " \n")),
        ("glove.txt", "dog house 7 7\n" + lines(" ")),
        ("baroni.txt", lines("\t")),
        (
            "windows.csv",
            "\ufeffDog vectors;;\r\nword;a;b\r\n;;\r\n" + lines(";", ";\r\n").replace(".", ","),
        ),
        ("quoted.csv", lines(", ").replace("dog", '"dog"')),
        ("glove.txt.gz", gzip.compress(lines(" ").encode())),
        ("glove.txt.bz2", bz2.compress(lines(" ").encode())),
        ("word2vec.bin.xz", lzma.compress(BINARY)),
        ("fasttext.vec.zip", zipped({"fasttext.vec": "4 2\n" + lines(" ", " \n")})),
        ("mac.ZIP", zipped({"v/": "", "v/v.bin": BINARY, "__MACOSX/._v.bin": "", "README": ""})),
        ("word2vec.BIN", BINARY),
        ("word2vec.bin.gz", gzip.compress(BINARY)),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_every_format_gives_the_same_vectors(tmp_path, name, content):
    (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    assert read_vectors(path, ["dog", "null", "absent"]) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("v.txt", b"dog 1 2\n\nnull 1\n", "v.txt, line 3: null needs 2"),
        ("v.txt", b"dog 1 nan\n", "line 1: dog needs 2 finite"),
        ("v.txt", b"dog 1 two\n", "line 1: 'two' is not a number"),
        ("v.csv", b"dog;n/a;2\n", "line 1: 'n/a' is not a number"),
        ("v.txt", b"cat 1 2\n", "none of the names"),
        ("v.bin", BINARY[:-5], "ends in word 4 of 4"),
        ("v.zip", b"dog 1 2\n", "v.zip: cannot be read"),
        ("v.zip", zipped({"50d.txt": "", "100d.txt": ""}), "50d.txt.*100d.txt.*Unzip the one"),
        ("v.gz", b"dog 1 2\n", "v.gz: cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_the_place(tmp_path, name, content, message):
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_vectors(path, ["dog", "null"])


def test_a_spacy_model_gives_no_zeros_for_what_it_lacks(tmp_path):
    model = spacy.blank("en")
    model.to_disk(tmp_path)
    with pytest.raises(InputError, match="has no word vectors"):
        spacy_vectors(str(tmp_path), ["dog"])
    model.vocab.set_vector("dog", np.float32(RAW["dog"]))
    model.to_disk(tmp_path)
    assert spacy_vectors(str(tmp_path), ["dog", "absent"]) == {"dog": EXPECTED["dog"]}


def test_embeddings_put_like_words_together():
    vector = embedding_vectors("FacebookAI/roberta-base", ["dog", "puppy", "wrench", "screwdriver"])
    assert vector["dog"] @ vector["puppy"] > vector["dog"] @ vector["screwdriver"]
    assert vector["wrench"] @ vector["screwdriver"] > vector["puppy"] @ vector["screwdriver"]
