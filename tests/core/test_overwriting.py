"""A command replaces only what that same command wrote."""

import json
from pathlib import Path

import pytest
from PIL import Image

from octobert import InputError, load_model
from octobert.cli import main
from octobert.core.storage import command_output
from octobert.learn import learn_from_file
from octobert.predict import predict

TAUGHT = Path(__file__).parents[1] / "release_0_2" / "taught.safetensors"


@pytest.fixture
def photograph(tmp_path):
    Image.new("RGB", (90, 90), "red").save(tmp_path / "a.png")
    return tmp_path / "a.png"


def test_a_drawing_replaces_a_drawing_and_never_a_photograph(photograph, tmp_path):
    (link := tmp_path / "link.png").symlink_to(photograph)
    Image.new("RGB", (9, 9)).save(other := tmp_path / "other.png")
    answer = predict(load_model(TAUGHT), Image.open(photograph), "A <mask>.")
    answer.draw(drawn := tmp_path / "drawn.png")
    answer.draw(drawn)
    drawn.write_bytes(other.read_bytes())  # the user has since saved something else there
    for target in (photograph, link, other, drawn):
        before = target.read_bytes()
        with pytest.raises(InputError, match="not as `predict` wrote it"):
            answer.draw(target)
        assert target.read_bytes() == before


@pytest.mark.parametrize("command", ["tests", "evaluate"])
def test_a_file_of_answers_is_not_written_over(command, flickr_folder, tmp_path, capsys):
    (answers := tmp_path / "answers.jsonl").write_text("mine")
    arguments = ["--benchmark=gova-mini", f"--data={flickr_folder}", f"--out={answers}"]
    assert main([command, *arguments]) == 2 and answers.read_text() == "mine"
    assert f"not as `{command}` wrote it" in capsys.readouterr().err


@pytest.mark.parametrize("earlier_runs", [0, 1])
def test_an_edit_during_a_run_is_kept_and_so_is_the_run_s_output(tmp_path, earlier_runs):
    out = tmp_path / "results.csv"
    for _ in range(earlier_runs):
        with command_output(out, "predict") as scratch:
            scratch.write_text("old")
    with pytest.raises(InputError, match="changed while"), command_output(out, "predict") as new:
        new.write_text("new")
        out.write_text("my edit")
    assert out.read_text() == "my edit"
    assert [path.read_text() for path in tmp_path.glob("results-new-*.csv")] == ["new"]


def test_of_two_models_saved_into_one_folder_the_later_fails(photograph, tmp_path, monkeypatch):
    def slowly(*arguments):
        (tmp_path / "new").mkdir()
        (tmp_path / "new" / "model.safetensors").write_text("the other's")
        return learn_from_file(*arguments)

    (lesson := tmp_path / "a.jsonl").write_text(json.dumps({"image": "a.png", "caption": "A dax."}))
    monkeypatch.setattr("octobert.learn.learn_from_file", slowly)
    assert main(["learn", "dax", str(lesson), f"--model={TAUGHT}", f"--out={tmp_path}/new"]) == 2
    assert [path.read_text() for path in tmp_path.glob("new/*")] == ["the other's"]


@pytest.mark.parametrize("command", ["reproduce", "record"])
def test_a_study_does_not_move_into_someone_s_folder(command, tmp_path, capsys):
    (mine := tmp_path / "figures" / "table_1.csv").parent.mkdir()
    mine.write_text("mine")
    assert main([command, "--profile=smoke", f"--out={tmp_path}"]) == 2
    assert "no study wrote" in capsys.readouterr().err and mine.read_text() == "mine"
