"""A table of trials: read as people save it, and given back with the answers."""

import json
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from octobert import InputError, load_model
from octobert.cli import main
from octobert.predict import predict
from octobert.trials import run_trials

MODEL = Path(__file__).parent / "release_0_2" / "taught.safetensors"
TRIALS = pd.DataFrame(
    {
        "Item": ["007", "1e5", "NA", "-3"],
        "IMAGE": ["red.png", "blue.png", "", "red.png"],
        "Caption": ["A red <mask>, here.", 'A <mask>; 5" wide.', "A red <mask>.", "A <mask>."],
        "Word": ["dog", "blicket", "red dog", "zeugma"],
        "score": ["two\nlines", "café", "", "a, b"],
        "phase": ["1", "2", "3", "4"],
    }
)


@pytest.fixture(scope="module")
def model():
    return load_model(MODEL)


@pytest.fixture
def folder(tmp_path):
    for colour in ("red", "blue"):
        Image.new("RGB", (90, 60), colour).save(tmp_path / f"{colour}.png")
    TRIALS.to_csv(tmp_path / "trials.csv", index=False)
    return tmp_path


def test_each_row_gets_the_answer_of_predict_beside_its_own_columns(model, folder):
    results = run_trials(model, folder / "trials.csv")
    assert results[TRIALS.columns].to_dict() == TRIALS.to_dict()
    assert [*results][6:] == ["surprisal", "rank", "guess", "boxes", "model_score", "note"]
    for row in results[:3].itertuples():
        image = folder / row.IMAGE if row.IMAGE else None
        answer = predict(model, image, row.Caption, words=[row.Word])
        (word,) = answer.asked
        assert row.surprisal == pytest.approx(-word.log_prob * word.tokens, abs=1e-4)
        assert (row.rank, row.guess) == (word.rank, answer.words[0][0])
    assert results["boxes"][2] == "[]" and results["note"][2].startswith("no picture")
    assert pd.isna(results["surprisal"][3]) and "never trained on" in results["note"][3]


@pytest.mark.parametrize("name", ["semicolons.csv", "tabs.txt", "book.xlsx", "lines.jsonl"])
def test_every_way_of_saving_gives_the_same_results(model, folder, name):
    if name.endswith("xlsx"):
        TRIALS.to_excel(folder / name, index=False, startrow=2)
    elif name.endswith("jsonl"):
        TRIALS.to_json(folder / name, orient="records", lines=True)
    else:
        text = TRIALS.to_csv(index=False, sep=";" if "semi" in name else "\t")
        (folder / name).write_text(f"My study\n\n{text}\n", "utf-8-sig", newline="\r\n")
    ours, clean = (run_trials(model, folder / file) for file in (name, "trials.csv"))
    pd.testing.assert_frame_equal(ours, clean)


def test_a_picture_is_encoded_once(model, folder):
    pd.concat([TRIALS] * 50).to_csv(folder / "many.csv", index=False)
    calls = []
    with model.image_encoder.backbone.register_forward_hook(lambda *_: calls.append(1)):
        assert len(run_trials(model, folder / "many.csv")) == 200 and len(calls) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,caption\nred.png,A <mask>.\nnone.png,A <mask>.", "line 3: .*none.png"),
        ("image,caption\nred.png,No gap.", "line 2: The caption needs exactly one"),
        ("image,caption,wrod\nred.png,A <mask>.,dog", "'wrod' looks like a misspelling"),
        ("image,caption,a,A\nred.png,A <mask>.,1,2", "line 2: two columns have one name"),
        ("picture,caption\nred.png,A <mask>.", "no line names the columns image, caption"),
        ("image,caption\n", "has no trial"),
    ],
)
def test_a_bad_table_is_refused_before_any_work(folder, text, message):
    (folder / "bad.csv").write_text(text)
    with pytest.raises(InputError, match=f"bad.csv.*{message}"):
        run_trials(None, folder / "bad.csv")


def test_the_command_keeps_text_as_text_and_spares_the_trials(folder):
    (items := folder / "mine.csv").write_text("image,caption,memo\nred.png,A <mask>.,=1+1")
    command = ["predict", f"--model={MODEL}", f"--items={items}", "--out"]
    assert [main([*command, str(folder / "results.csv")]) for _ in range(2)] == [0, 0]
    assert pd.read_csv(folder / "results.csv")["memo"].tolist() == ["'=1+1"]
    assert main([*command, str(items)]) == 2 and items.read_text().endswith("=1+1")


def test_a_folder_gets_an_answer_for_each_photograph(folder, capsys):
    command = ["predict", str(folder), "A <mask>.", "--words=dog,cat", f"--model={MODEL}"]
    assert main([*command, "--json"]) == 0
    answers = map(json.loads, capsys.readouterr().out.splitlines())
    assert [answer["image"] for answer in answers] == ["blue.png", "red.png"]
    assert main([*command, f"--out={folder}/results.csv"]) == 0
    assert pd.read_csv(folder / "results.csv")["word"].tolist() == ["dog", "cat"] * 2
