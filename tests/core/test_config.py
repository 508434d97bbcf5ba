import pytest

from octobert import InputError, load_profile
from octobert.cli import main
from octobert.data.readers.profiles import parse_assignments


@pytest.mark.parametrize(
    "name",
    [
        "smoke",
        "demo",
        "flickr-cpu",
        "flickr-light",
        "flickr-gpu",
        "shipped",
        "own",
        "paper",
        "paper-wiring",
    ],
)
def test_every_profile_loads(name):
    assert load_profile(name).name == name


def test_overrides_merge_and_leave_their_siblings():
    overrides = parse_assignments(["training.weights.mlm=1e-4", "training.weights={l1: 3}"])
    weights = load_profile("paper", overrides).training.weights
    assert (weights.mlm, weights.l1, weights.giou) == (1e-4, 3, 2)


def test_a_word_list_and_a_rule_replace_each_other():
    assert load_profile("demo", {"gova.seen": [" Dog"]}).gova.seen == ["dog"]
    assert load_profile("paper", {"gova.seen": {"count": 2, "min_images": 3}}).gova.seen.count == 2


def test_a_users_profile_extends_one_of_ours(tmp_path):
    path = tmp_path / "mine.yml"
    path.write_bytes("\ufeffextends: demo\r\n\r\ntraining:\r\n  rate: 1e-5\r\n".encode())
    assert load_profile(path) == load_profile("demo", {"name": "mine", "training.rate": 0.00001})


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("extends: mine.yml", "extends itself"),
        ("extends: demo\ntraining:\n\tsteps: 3", "mine.yml, line 3"),
        ("extends: demo\nseed: 1\nseed: 2", "mine.yml, line 3: seed is set twice"),
        ("", "mapping"),
        ("seed: 1", "mine.yml: lacks .*`extends: demo`"),
    ],
)
def test_a_malformed_profile_is_named(tmp_path, text, complaint):
    (path := tmp_path / "mine.yml").write_text(text)
    with pytest.raises(InputError, match=complaint):
        load_profile(path)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--set training.stpes=3", "training.stpes: no such setting"),
        ("--set training.steps=many", "training.steps"),
        ("--set training.steps", "KEY=VALUE"),
        ("--set model.heads=7", "heads"),
        ("--set checkpoint=absent.pth", "absent.pth: no such file"),
        ("--set predictors.ratings=absent.csv --profile smoke", "absent.csv: No such file"),
        ("--set baselines.outside=[absent.jsonl] --profile smoke", "absent.jsonl: No such file"),
        ("--set gova.tuning=null", "needs gova.tuning"),
        ("--profile dmeo", "dmeo"),
        ("--profile flickr-light", "--data"),
        ("--profile flickr-cpu --data no/such/folder", "no/such/folder: no such file or folder"),
        ("--data .", "reads no data folder"),
        ("--only 42", "42: no such notebook"),
    ],
)
def test_bad_input_stops_reproduce_before_any_notebook(tmp_path, capsys, arguments, complaint):
    assert main(["reproduce", "--out", str(tmp_path), *arguments.split()]) == 2
    assert complaint in capsys.readouterr().err
    assert not (tmp_path / "notebooks").exists()


def test_null_and_no_stay_words_and_keys_take_any_case(tmp_path):
    (path := tmp_path / "mine.yml").write_text("Extends: DEMO\nGOVA: {Seen: [null, No, nan, Dog]}")
    assert load_profile(path).gova.seen == ["null", "no", "nan", "dog"]


@pytest.mark.parametrize(
    "content",
    [
        "dog\nnull\nname\n",
        '\ufeffDog, NULL;\r\n\r\n# a remark\r\n"name"',
        "My own list;;\r\n;;\r\nCount;Word\r\n1,5;dog\r\n;\r\n2;null\r\n3;name\r\n",
        "sep=,\ncount,word\n1,dog\n2,null\n3,name",
        "My own list\n\nwords\ndog\nnull\nname",
    ],
)
def test_a_word_list_may_be_a_file_beside_the_profile(tmp_path, content):
    (tmp_path / "words.csv").write_bytes(content.encode())
    (path := tmp_path / "mine.yml").write_text("extends: demo\nnaming.names: words.csv")
    assert load_profile(path).naming.names == ["dog", "null", "name"]


def test_a_title_with_no_header_is_not_taken_for_words(tmp_path):
    (path := tmp_path / "words.txt").write_text("\nMy own list\ndog\n")
    with pytest.raises(InputError, match="words.txt, line 2: 'My own list' is not one word"):
        load_profile("demo", {"gova.seen": str(path)})


@pytest.mark.parametrize("name", ["experiments", "variants"])
def test_the_other_files_of_params_are_not_offered_as_profiles(name):
    with pytest.raises(InputError, match=r"No profile .* one of demo, finetune, "):
        load_profile(name)
