"""The `octobert` command. Each subcommand wraps one Python call, and loads only what it needs."""

import json
import re
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic_core import to_json
from typer import Argument, Exit, Option, Typer

import octobert
from octobert.errors import InputError, OctobertError

app = Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.info.context_settings = {"help_option_names": ["-h", "--help"]}
OUTPUT = {"json": False}
MAIN = ["n", "hr@1", "log_ppl", "iou_all", "acc_all", "g_hr@1_all", "log_g_ppl_all"]

Profile = Annotated[str, Option(help="A name, or a .yml file")]
Data = Annotated[Path | None, Option(help="A corpus")]
Out = Annotated[Path | None, Option(help="The folder for results [default: runs/PROFILE]")]
Seed = Annotated[int | None, Option(help="Short for --set seed=SEED")]
Seeds = Annotated[str | None, Option(metavar="0,1,2", help="Run each, and give tables their means")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting")]
Only = Annotated[list[str] | None, Option(help="Run just this. It may be given more than once.")]
ReuseOld = Annotated[bool, Option("--reuse-old", help="Carry on from what other code has made")]
Device = Annotated[
    Literal["auto", "cpu", "cuda"] | None,
    Option(case_sensitive=False, help="By default, a GPU if there is one"),
]
Model = Annotated[str | None, Option(help="A file, folder or hub name [default: the shipped one]")]
Boxes = Annotated[
    Literal["paper", "suppressed", "merged"] | None, Option(help="By default, the model's rule")
]
Benchmark = Annotated[str, Option(help="gova-mini or gova-full")]
Flickr = Annotated[Path, Option(help="A folder of Flickr30K Entities")]
PerWord = Annotated[bool, Option("--per-word", help="Add each word's scores")]


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. `--json` may stand anywhere."""
    arguments = sorted(sys.argv[1:] if argv is None else argv, key=lambda word: word != "--json")
    try:
        app(arguments, prog_name="octobert")
    except SystemExit as done:
        return int(done.code or 0)
    except (OctobertError, OSError) as error:
        print(f"octobert: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"octobert {octobert.__version__}")
        raise Exit


@app.callback()
def _start(
    as_json: Annotated[bool, Option("--json", help="Print only JSON, a document a line")] = False,
    version: Annotated[bool, Option("--version", callback=_print_version)] = False,
) -> None:
    """A companion to World-to-Words."""
    OUTPUT["json"] = as_json


def show(document: Mapping[str, Any], text: str | None = None) -> None:
    """Print one result. JSON has no infinity or NaN, so they become null."""
    if OUTPUT["json"]:
        print(json.dumps(json.loads(to_json(document, inf_nan_mode="null"))))
    else:
        print(text or "\n".join(f"{name}: {value}" for name, value in document.items()))


def _as_text(table: Any) -> str:
    """Format a table for a terminal of 100 columns."""
    short = table.rename(index=lambda name: re.sub(r"^(.{22}).{2,}", r"\1…", str(name)))
    return short.round(4).to_string(line_width=98, na_rep="")


def _overrides(options: Mapping[str, Any]) -> dict[str, Any]:
    """Gather the settings that a command's options change."""
    from octobert.pipeline.profiles import parse_assignments

    changes = list(options["changes"] or ())
    changes += [
        f"runtime.{name}={options[name]}" for name in ("device", "reuse_old") if options.get(name)
    ]
    if (seeds := options.get("seeds")) is not None:
        if options["seed"] is not None or not re.fullmatch(r"\s*\d+(\s*,\s*\d+)*[,\s]*", seeds):
            raise InputError("--seeds takes numbers and commas, such as 0,1,2, in place of --seed")
        changes.append(f"seeds={[int(seed) for seed in re.findall('[0-9]+', seeds)]}")
    return parse_assignments(changes)


def _study(options: Mapping[str, Any], recorded: bool = False) -> Any:
    overrides = _overrides(options)
    octobert.load_profile(options["profile"], overrides)  # a typo need not wait for torch to load
    place = (options[name] for name in ("profile", "data", "out", "seed"))
    return octobert.Study(*place, overrides, recorded)


def _model(source: str | None, device: str | None, boxes: str | None = None) -> Any:
    from octobert.training.distributed import choose_device

    model = octobert.load_model(*filter(None, [source])).to(choose_device(device or "auto"))
    return model.use_box_rule(boxes) if boxes else model


@app.command()
def reproduce(
    profile: Profile = "demo",
    data: Data = None,
    out: Out = None,
    seed: Seed = None,
    seeds: Seeds = None,
    changes: Set = None,
    device: Device = None,
    reuse_old: ReuseOld = False,
    only: Only = None,
    plan: Annotated[bool, Option("--plan", help="List the runs, and train nothing")] = False,
    publish: Annotated[bool, Option("--publish", help="Update the tracked results")] = False,
) -> None:
    """Run the notebooks, or only some, such as 03 or pretraining."""
    if plan:
        return _show_plan(dict(locals()))
    study = _study(locals(), recorded=True)
    from octobert.report.table_one import in_brief

    written = octobert.reproduce.reproduce(study, only or (), publish)
    tables = "".join(f"\n{in_brief(path)}\n\n" for path in written if path.name == "table_1.csv")
    report = study.out / "report" / "index.html"
    text = f"{tables}Tables and figures are in {study.figures}\nThe report is {report}"
    return show({"figures": study.figures, "report": report}, text)


def _show_plan(options: Mapping[str, Any]) -> None:
    seed = {} if options["seed"] is None else {"seed": options["seed"], "seeds": []}
    profile = octobert.load_profile(options["profile"], _overrides(options) | seed)
    from octobert.plan import planned_runs

    runs = planned_runs(profile, _study(options) if options["data"] or profile.world else None)
    left = runs[runs["done"].ne(True)]
    total = {"steps": int(left["steps"].sum()), "disk_gb": round(left["disk_gb"].sum(), 2)}
    table = runs.replace({"done": {True: "yes", False: "no", None: "needs --data"}})
    text = (
        f"{table.to_string(index=False)}\n\nTo do: {len(left)} of {len(runs)} runs, with at most "
        f"{total['steps']:,} steps and {total['disk_gb']} GB. Lessons and caches come on top."
    )
    show({"runs": runs.to_dict("records"), "to_do": total}, text)


@app.command()
def record(
    profile: Profile = "demo",
    data: Data = None,
    out: Out = None,
    seed: Seed = None,
    seeds: Seeds = None,
    changes: Set = None,
    device: Device = None,
    reuse_old: ReuseOld = False,
    only: Only = None,
    to: Annotated[Path | None, Option(help="Keep the outcomes there, and add to them")] = None,
) -> None:
    """Measure a study's outcomes model by model, or only some models' or experiments'."""
    study = _study(locals())
    done = octobert.record.record(study, to, only or ())
    show({"outcomes": to or study.outcomes, "measured": len(done)})


@app.command()
def train(
    profile: Profile = "demo",
    data: Data = None,
    out: Out = None,
    seed: Seed = None,
    changes: Set = None,
    device: Device = None,
    reuse_old: ReuseOld = False,
    variant: Annotated[
        str, Option(help="One of params/variants.yml, or of the profile")
    ] = "octobert",
    from_step: Annotated[
        int | None, Option(help="The snapshot that a fine-tuning starts at")
    ] = None,
    until_step: Annotated[int | None, Option(help="The snapshot to pause at")] = None,
) -> None:
    """Pre-train one model, with no notebook."""
    study = _study(locals())
    from octobert.pipeline.learner import teachable
    from octobert.pipeline.variants import variant_settings
    from octobert.training.distributed import is_main_process

    if study.profile.checkpoint:
        raise InputError("`train` starts from scratch, and not from `checkpoint`. Use `finetune`.")
    if until_step if variant_settings(study.profile, variant).parent else from_step:
        raise InputError("A fine-tuning takes --from-step, and any other variant --until-step")
    run = study.train(variant, from_step or until_step)
    if is_main_process():
        if variant == "octobert" and run.finished:
            teachable(study)
        log, step = run.log(), run.pause or run.last_logged
        logged = log.loc[step].dropna().to_dict() if step in log.index else {}
        show({"model": run.file, "step": step, **logged})


@app.command()
def notebooks(
    folder: Annotated[Path, Argument(help="Nothing in it is overwritten")],
    solutions: Annotated[bool, Option("--solutions", help="With the exercises solved")] = False,
) -> None:
    """Copy the notebooks out, ready to run."""
    from octobert.report.publishing import copy_notebooks

    copied = copy_notebooks(folder, solutions)
    show({"notebooks": copied}, f"Copied {len(copied)} notebooks to {folder}")


@app.command()
def inspect(
    corpus: Annotated[Path, Argument(help="A folder, a .json file or a .jsonl file")],
    draw: Annotated[Path | None, Option(help="For samples [default: runs/samples.png]")] = None,
    profile: Annotated[str, Option(help="Whose limits apply")] = "flickr-cpu",
) -> None:
    """Check a corpus, and draw some of it."""
    from octobert import inspection
    from octobert.storage import runs_folder

    read, faults, samples = inspection.inspect(corpus, octobert.load_profile(profile).model)
    lines = [f"{count:>9,} {name}" for name, count in read.counts().items()]
    for note, count in read.notes.items():
        lines += [f"{count:>9,} {note}", f"{'':9}   first: {read.notes.where[note][0]}"]
    if sheet := (draw or runs_folder() / "samples.png") if samples else None:
        from octobert.report.drawing import draw_samples, save_picture

        save_picture(draw_samples(samples), sheet, "inspect")
        lines.append(f"Check the boxes in {sheet}")
    report = {"notes": read.notes, "where": read.notes.where, "faults": faults, "sheet": sheet}
    show(read.counts() | report, "\n".join(lines))
    if faults:
        raise InputError("\n".join([f"{len(faults):,} faults would stop a run:", *faults[:20]]))


@app.command()
def bench(
    profile: Profile = "paper",
    data: Data = None,
    changes: Set = None,
    device: Device = None,
    images: Annotated[int | None, Option(help="How many images' captions to time")] = None,
) -> None:
    """Time the plain and the tuned training step."""
    overrides = _overrides(locals())
    from octobert.pipeline.notebooks import load_notebook

    show(load_notebook("15").bench(data, profile, overrides, images))


@app.command()
def tests(benchmark: Benchmark, data: Flickr, out: Annotated[Path, Option()]) -> None:
    """Write a benchmark's tests as JSON Lines, for any model to take."""
    show({"file": out, **octobert.benchmark.export_tests(benchmark, data, out)})


def _document(count: int, scores: Any) -> dict[str, Any]:
    intervals = dict(zip(scores.index, scores[["low", "high"]].to_numpy().tolist(), strict=True))
    return {"n": count, **scores["value"].to_dict(), "intervals": intervals}


def _scored(
    predictions: Any, split: str = "", per_word: bool = False
) -> tuple[dict[str, Any], str]:
    scores = octobert.score_intervals(predictions)
    document = ({"split": split} if split else {}) | _document(len(predictions), scores)
    text = f"{len(predictions)} {split} tests, with 95% intervals\n".replace("  ", " ")
    text += _as_text(scores)
    if per_word:
        words = octobert.score_words(predictions)
        document["words"] = words.to_dict("index")
        text += f"\n\n{_as_text(words.filter(MAIN))}\n(--json gives every metric)"
    return document, text


@app.command()
def score(
    file: Path, benchmark: Benchmark = "", data: Data = None, per_word: PerWord = False
) -> None:
    """Score any model's predictions, or its answers to a benchmark."""
    if bool(benchmark) != bool(data):
        raise InputError("--benchmark and --data go together")
    if data:
        (splits,) = octobert.benchmark.load_answers(benchmark, data, file)
    else:
        splits = {"": octobert.read_predictions(file)}
    for split, predictions in splits.items():
        show(*_scored(predictions, split, per_word))


@app.command()
def evaluate(
    data: Annotated[Path, Option(help="Flickr30K Entities for a benchmark, or else any corpus")],
    benchmark: Benchmark = "",
    model: Model = None,
    producer: Annotated[str | None, Option(help="A released model that names the word")] = None,
    localiser: Annotated[str | None, Option(help="A released zero-shot detector")] = None,
    limit: Annotated[int | None, Option(help="Try only so many tests")] = None,
    boxes: Boxes = None,
    device: Device = None,
    per_word: PerWord = False,
    out: Annotated[Path | None, Option(help="A JSON Lines file for its answers")] = None,
    cache: Annotated[Path | None, Option(help="[default: runs/BENCHMARK/cache]")] = None,
) -> None:
    """Score a model on a benchmark, or on a corpus's held-out photographs."""
    import pandas as pd

    place, controls = (benchmark, data, out, cache, limit), dict[str, Any]()
    if (producer or localiser) and (model or boxes):
        raise InputError("--model and --boxes are for our models, and not for released ones")
    if producer or localiser:
        answers = octobert.benchmark.evaluate_released(
            producer, localiser, *place, device or "auto"
        )
    else:
        answers, controls = octobert.benchmark.evaluate(_model(model, device, boxes), *place)
    reasons = ["it is of a subset of the tests"] * bool(limit)
    reasons += ["the localiser was told the right word"] * bool(localiser and not producer)
    note = {"note": f"No benchmark score: {', and '.join(reasons)}."} if reasons else {}
    for split, predictions in answers.items():
        document, text = _scored(predictions, split, per_word or not benchmark)
        beside = {name: _scored(c[split])[0] for name, c in controls.items() if split in c}
        table = pd.DataFrame.from_dict({"model": document} | beside, "index").filter(MAIN)
        text = "\n\n".join([text, _as_text(table), *note.values()])
        show(document | {"controls": beside} | note, f"{text}\n")


@app.command()
def compare(first: Path, second: Path, benchmark: Benchmark, data: Flickr) -> None:
    """Give the paired differences of two files of answers."""
    from octobert.benchmark import OVERALL, compare, load_answers

    for split, table in compare(*load_answers(benchmark, data, first, second)).groupby("split"):
        parts = {word: part.droplevel([0, 1]) for word, part in table.groupby("word")}
        words = {word: _document(int(part["n"].iloc[0]), part) for word, part in parts.items()}
        metric = next(name for name in MAIN[-2::-1] if name in parts[OVERALL].index)
        by_word = table.xs((split, metric), level=["split", "metric"]).drop(OVERALL)
        text = f"{split} words: the first less the second, with paired 95% intervals\n"
        text += f"{_as_text(parts[OVERALL])}\n\n{metric} by word (--json gives every metric)\n"
        show(
            {"split": split} | words.pop(OVERALL) | {"words": words}, f"{text}{_as_text(by_word)}\n"
        )


@app.command()
def leaderboard(files: list[Path], benchmark: Benchmark, data: Flickr) -> None:
    """Rank some files of answers."""
    table = octobert.benchmark.leaderboard(benchmark, data, files)
    show({"rows": table.to_dict("records")}, _as_text(table.set_index("Answers")))


@app.command()
def predict(
    image: Annotated[Path | None, Argument(help="A file, a folder, or `sample`")] = None,
    caption: Annotated[str, Argument()] = "",
    items: Annotated[Path | None, Option(help="Trials: CSV, xlsx or JSON Lines")] = None,
    out: Annotated[Path | None, Option(help="A CSV file for the answers")] = None,
    draw: Annotated[Path | None, Option(help="Draw the answer into this picture")] = None,
    phrase: Annotated[str | None, Option(help="Locate this part of a caption with no gap")] = None,
    words: Annotated[list[str] | None, Option(metavar="A,B", help="Score these in the gap")] = None,
    tokens: Annotated[int, Option(help="The length of the gap's word")] = 1,
    model: Model = None,
    boxes: Boxes = None,
    device: Device = None,
) -> None:
    """Fill and ground the <mask> in a caption."""
    from octobert import questions
    from octobert.storage import command_output, expand_path

    # A bad trial need not wait for the model to load.
    if items and not (image or draw or phrase is not None or words or tokens != 1):
        trials = questions.read_trials(items)
    elif image and caption and not items and not (draw and expand_path(image).is_dir()):
        sample = image == Path("sample") and not image.exists()
        image = questions.sample_photograph() if sample else expand_path(image)
        named = [word for word in ",".join(words or ()).split(",") if word.strip()]
        trials = questions.trials_of(
            image, questions.Question(image, caption, phrase, named, tokens)
        )
    else:
        raise InputError("Give IMAGE or FOLDER and CAPTION, or --items. --draw takes one IMAGE.")
    if out and out.suffix.lower() != ".csv":
        raise InputError(f"{out}: --out writes a .csv file")
    with command_output(out, "predict") if out else nullcontext() as scratch:
        answers = octobert.predict.predict_trials(loaded := _model(model, device, boxes), trials)
        if draw:
            answers[0].draw(draw)
        if scratch:
            from octobert.report.tables import save_csv

            save_csv(table := octobert.trials.results_table(loaded, trials, answers), scratch)
    for answer in () if out else answers:
        show(answer.as_json(), answer.as_text())
    if out:
        show({"file": out, "rows": len(table)})


@app.command()
def finetune(
    corpus: Annotated[Path, Argument(help="A folder, a .json file or a .jsonl file")],
    out: Annotated[Path, Option(help="A folder for the new model")],
    model: Model = None,
    steps: Annotated[int | None, Option(help="Train for at most so many [default: 400]")] = None,
    changes: Set = None,
    device: Device = None,
) -> None:
    """Carry on a model's training on your own corpus."""
    import pandas as pd

    from octobert.models import locate_model

    overrides, target = _overrides(locals()), out.expanduser() / "model.safetensors"
    if model and locate_model(model).resolve() == target.resolve():
        raise InputError(f"{out}: holds the model that this starts from. Give another --out.")
    done = octobert.finetune.finetune(_model(model, device), corpus, out, steps, overrides)
    scores = {"before": _scored(done.before)[0], "after": _scored(done.after)[0]}
    text = f"{_as_text(pd.DataFrame.from_dict(scores, 'index').filter(MAIN))}\n"
    text += f"These are of the {done.split} split. The model of step {done.step} validated best, "
    text += f"and has {len(done.new_words):,} new words. Use it with --model {out}"
    about = {"model": done.file, "step": done.step, "new_words": done.new_words}
    show(about | {"split": done.split} | scores, text)


@app.command()
def learn(
    word: str,
    file: Annotated[Path, Argument(help="JSON Lines of image and caption")],
    out: Annotated[Path, Option(help="A folder for the new model")],
    model: Model = None,
    device: Device = None,
) -> None:
    """Teach a word from pictures and captions, with no boxes."""
    from octobert.questions import read_lesson
    from octobert.storage import atomic

    read_lesson(file)
    if (target := out.expanduser() / "model.safetensors").exists() or target.parent.is_file():
        raise InputError(f"{out}: is a file, or holds a model already. Give --out a new folder.")
    loaded, started = _model(model, device), time.monotonic()
    taught = octobert.learn.learn_from_file(loaded, word, file)
    seconds = round(time.monotonic() - started, 2)
    with atomic(target, replace=False) as scratch:
        octobert.save_model(taught, scratch)
    document = {"model": target, "words": [*taught.word_head.word_rows], "seconds": seconds}
    show(document, f"Learned {word} in {seconds} s. Use it with --model {out}")
