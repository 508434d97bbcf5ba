"""A table of trials: read as people save it, and given back with the answers."""

import json
import os
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from octobert import InputError, load_model
from octobert.cli import main
from octobert.inference.predictor import Predictor
from octobert.predict import predict
from octobert.trials import run_trials

MODEL = Path(__file__).parent / "release_0_2" / "taught.safetensors"
TRIALS = pd.DataFrame(
    {
        "Item": ["007", "1e5", "NA", "-3"],
        "IMAGE": ["red.png", "blue.png", "", "red.png"],
        "Caption": ["A red <mask>, here.", 'A <mask>; 5" wide.', "A red <mask>.", "A <mask>."],
        "Word": ["dog", "blicket", "Dog.", "zeugma"],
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
        assert row.surprisal == pytest.approx(-word.log_prob)
        assert (row.rank, row.guess) == (word.rank, answer.words[0][0])
    assert results["boxes"][2] == "[]" and results["note"][2].startswith("no picture")
    assert pd.isna(results["surprisal"][3]) and "stores no list" in results["note"][3]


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
        ("image,caption,a,A\nred.png,A <mask>.,1,2", "line 1: two columns have the name 'a'"),
        ("image,caption,word\nred.png,A <mask>.,#REF!", "cell C2 holds the spreadsheet error"),
        ('image,caption\nred.png,"A <mask>.\nred.png,"A <mask>.', "line 2: a quotation mark"),
        ('image,caption\nred.png,A <mask>.\nred.png,"A <mask>.', "line 3: a quotation mark"),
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


def test_a_folder_s_subfolders_and_odd_names_are_included_and_the_rest_reported(folder, caplog):
    (folder / "more").mkdir()
    (folder / "blue.png").rename(folder / "more" / os.fsdecode(b"caf\xe9.png"))
    out = folder / "results.csv"
    assert main(["predict", str(folder), "A <mask>.", f"--model={MODEL}", f"--out={out}"]) == 0
    assert pd.read_csv(out)["image"].tolist() == ["more/caf\\xe9.png", "red.png"]
    assert "Skipped 1 " in caplog.text and "trials.csv" in caplog.text


def test_a_data_frame_gives_a_file_s_results_and_keeps_its_index_and_types(model, folder):
    images = [Image.open(folder / name) if name else None for name in TRIALS["IMAGE"]]
    table = TRIALS.assign(IMAGE=images, phase=[1, 2, 3, 4]).set_axis([7, 7, 2, "x"])
    results, expected = run_trials(model, table), run_trials(model, folder / "trials.csv")
    pd.testing.assert_frame_equal(results.iloc[:, :6], table)
    pd.testing.assert_frame_equal(results.iloc[:, 6:].reset_index(drop=True), expected.iloc[:, 6:])
    with pytest.raises(InputError, match="Row 1 of the table: The caption needs"):
        run_trials(model, pd.DataFrame({"image": None, "caption": ["A <mask>.", None]}))


def test_phrases_and_masks_can_share_a_table(model, folder, monkeypatch):
    monkeypatch.setattr("octobert.model.selection.MIN_ON_MASK", 0)  # so that it gives boxes
    monkeypatch.setattr("octobert.model.selection.MAX_NO_OBJECT", 1)
    monkeypatch.chdir(folder)
    rows = [["A red dog.", "red dog", None], ["A <mask>.", "noun", "dog"]]
    table = pd.DataFrame(rows, columns=["caption", "phrase", "word"]).assign(image="red.png")
    table.to_csv("phrases.csv", index=False, na_rep="NA")
    expected = predict(model, "red.png", "A red dog.", phrase="red dog")
    for results in (run_trials(model, table), run_trials(model, "phrases.csv")):
        assert json.loads(results["boxes"][0])[0] == pytest.approx(expected.boxes[0], abs=0.1)
        assert results["score"][0] == max(expected.scores)
        assert results["surprisal"].isna().tolist() == [True, False]


def test_a_table_with_no_word_column_says_so(model):
    table = pd.DataFrame({"image": [None], "caption": "A <mask>.", "target_word": "dog"})
    assert "no column `word`" in run_trials(model, table)["note"][0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_results_keep_a_byte_order_mark_and_signed_numbers(folder, encoding):
    values = ["Müller", "-1.5E-05", "-Inf", "-"]
    table = pd.DataFrame({"x": values, "image": "", "caption": "A <mask>."})
    table.to_csv(items := folder / "mine.csv", index=False, encoding=encoding)
    assert main(["predict", f"--model={MODEL}", f"--items={items}", f"--out={folder}/out.csv"]) == 0
    assert (folder / "out.csv").read_bytes().startswith("x,".encode(encoding))
    assert pd.read_csv(folder / "out.csv")["x"].tolist() == values


@pytest.mark.parametrize(("change", "answered"), [("nothing", 1), ("image", 3), ("model", 4)])
def test_an_interrupted_run_resumes_and_reuses_nothing_stale(folder, monkeypatch, change, answered):
    answer, calls = Predictor.answer, []

    def interrupted_once(*arguments):
        calls.append(1)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return answer(*arguments)

    monkeypatch.setattr(Predictor, "answer", interrupted_once)
    command = ["predict", f"--items={folder}/trials.csv", f"--model={MODEL}"]
    assert main([*command, f"--out={folder}/resumed.csv"]) != 0
    with (progress := folder / ".resumed.csv.progress").open("a") as file:
        file.write('\n["cut short')
    if change == "image":
        Image.new("RGB", (90, 60), "green").save(folder / "red.png")
    if change == "model":
        command[-1] = f"--model={MODEL.with_stem('checkpoint')}"
    assert main([*command, f"--out={folder}/resumed.csv"]) == 0
    assert len(calls) == 4 + answered and not progress.exists()
    assert main([*command, f"--out={folder}/unbroken.csv"]) == 0
    assert (folder / "resumed.csv").read_bytes() == (folder / "unbroken.csv").read_bytes()
