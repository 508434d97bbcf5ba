"""The `octobert` command. Each subcommand wraps one Python call, and imports only what it needs."""

import argparse
import json
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from octobert.config import load_profile, parse_assignments
from octobert.errors import InputError, OctobertError
from octobert.places import runs_folder
from octobert.storage import read_text
from octobert.variants import VARIANTS

if TYPE_CHECKING:
    from octobert.model.base import Model
    from octobert.study import Study

Arguments = argparse.Namespace


def show(args: Arguments, document: Mapping[str, Any], text: str | None = None) -> None:
    """Print one result. JSON has no infinity or NaN, so they become null."""
    if args.json:
        print(json.dumps(json.loads(to_json(document, inf_nan_mode="null"))))
    else:
        print(text or "\n".join(f"{name}: {value}" for name, value in document.items()))


def open_study(args: Arguments) -> "Study":
    overrides = parse_assignments(args.set)
    load_profile(args.profile, overrides)  # a typo should not have to wait for torch to load
    from octobert.study import Study

    return Study(args.profile, args.data, args.out, args.seed, overrides)


def run_reproduce(args: Arguments) -> None:
    study = open_study(args)
    from octobert.reproduce import reproduce

    written = reproduce(study, args.only, args.publish)
    tables = "".join(f"\n{read_text(path)}\n" for path in written if path.name == "table_1.md")
    text = f"{tables}Tables and figures are in {study.figures}\nThe report is {study.report}"
    show(args, {"figures": study.figures, "report": study.report}, text)


def run_train(args: Arguments) -> None:
    study = open_study(args)
    run = study.train(args.variant, args.from_step, args.until_step)
    from octobert.training.team import is_leader

    if is_leader():
        if args.variant == "octobert" and run.finished:
            study.teachable()
        log = run.log()
        step = args.until_step or int(log.index[-1])
        final = run.finished and step == log.index[-1]
        logged = log.loc[step].dropna().to_dict() if step in log.index else {}
        model = run.model_file if final else run.snapshot_file(step)
        show(args, {"model": model, "step": step, **logged})


def run_inspect(args: Arguments) -> None:
    from octobert.inspection import inspect

    corpus, faults, samples = inspect(args.folder, load_profile(args.profile).model)
    counts, notes = corpus.counts(), corpus.notes
    lines = [f"{count:>9,} {name}" for name, count in counts.items()]
    for note, count in notes.items():
        lines += [f"{count:>9,} {note}", f"{'':9}   first: {notes.where[note][0]}"]
    sheet = (args.draw or runs_folder() / "samples.png") if samples else None
    if sheet:
        from octobert.report.sheets import draw_samples, save_picture

        save_picture(draw_samples(samples), sheet)
        lines.append(f"Check the boxes in {sheet}")
    report = {"notes": notes, "where": notes.where, "faults": faults, "sheet": sheet}
    show(args, counts | report, "\n".join(lines))
    if faults:
        raise InputError("\n".join([f"{len(faults):,} faults would stop a run:", *faults[:20]]))


def run_score(args: Arguments) -> None:
    from octobert.evaluation.predictions import read_predictions
    from octobert.evaluation.scoring import score_intervals, score_words

    predictions = read_predictions(args.file)
    scores = score_intervals(predictions)
    intervals = dict(zip(scores.index, scores[["low", "high"]].to_numpy().tolist(), strict=True))
    document = {"n": len(predictions), **scores["value"].to_dict(), "intervals": intervals}
    text = f"{len(predictions)} tests, with 95% intervals\n{scores.round(4).to_string()}"
    if args.per_word:
        words = score_words(predictions)
        document["words"] = words.to_dict("index")
        text += f"\n\n{words.round(4).to_string()}"
    show(args, document, text)


def open_model(args: Arguments) -> "Model":
    from octobert.model.loading import SHIPPED, load_model
    from octobert.training.team import choose_device

    return load_model(args.model or SHIPPED).to(choose_device("auto"))


def run_predict(args: Arguments) -> None:
    if (args.image or args.draw) if args.items else not args.caption:
        raise InputError("Give IMAGE and CAPTION (and --draw, if you like), or --items alone")
    from octobert.predict import predict, predict_items, sample_photograph

    if args.items:
        answers = predict_items(open_model(args), args.items)
    else:
        wants_sample = args.image == Path("sample") and not args.image.is_file()
        image = sample_photograph() if wants_sample else args.image
        answers = [predict(open_model(args), image, args.caption)]
    if args.draw:
        answers[0].draw(args.draw)
    for answer in answers:
        words = ", ".join(f"{word} {prob:.1%}" for word, prob in answer.words)
        boxes = [[round(corner) for corner in box] for box in answer.boxes]
        show(args, answer.as_json(), f"words: {words}\nboxes: {boxes or 'none'}")


def run_learn(args: Arguments) -> None:
    from octobert.learn import learn_from_file, new_model_file
    from octobert.model.files import save_model

    target, model = new_model_file(args.out), open_model(args)
    started = time.monotonic()
    model = learn_from_file(model, args.word, args.file)
    seconds = round(time.monotonic() - started, 2)
    save_model(model, target)
    words = list(model.word_head.taught_rows)
    text = f"Learned {args.word} in {seconds} s. Use it with --model {args.out}"
    show(args, {"model": target, "words": words, "seconds": seconds}, text)


def run_bench(args: Arguments) -> None:
    from octobert.training.bench import bench

    show(args, bench(args.data, args.profile, parse_assignments(args.set), args.images))


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="octobert", description="A companion to World-to-Words.")
    parser.add_argument("--json", action="store_true", help="print only JSON, a document a line")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: Any, purpose: str, profile: str = "") -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=purpose, description=purpose)
        own.set_defaults(action=action)
        own.add_argument(
            "--json", action="store_true", default=argparse.SUPPRESS, help="print JSON"
        )
        if profile:
            own.add_argument("--profile", default=profile, help=f"name or .yml file ({profile})")
            own.add_argument("--data", type=Path, metavar="DIR", help="a corpus")
            own.add_argument(
                "--set", action="append", default=[], metavar="KEY=VALUE", help="change a setting"
            )
        return own

    reproduce = command("reproduce", run_reproduce, "run the notebooks", "demo")
    reproduce.add_argument(
        "--only", action="append", default=[], metavar="NOTEBOOK", help="such as 03 or pretraining"
    )
    reproduce.add_argument("--publish", action="store_true", help="update the tracked results")
    kinds = "; ".join(f"{name}: {meaning}" for name, meaning in VARIANTS.items())
    train = command("train", run_train, "pre-train one model, with no notebook", "demo")
    train.add_argument("--variant", default="octobert", choices=VARIANTS, metavar="V", help=kinds)
    train.add_argument("--from-step", type=int, help="the snapshot that a fine-tuning starts from")
    train.add_argument("--until-step", type=int, help="the snapshot to pause at")
    for own in (reproduce, train):
        own.add_argument("--out", type=Path, metavar="DIR", help="for results (runs/PROFILE)")
        own.add_argument("--seed", type=int, help="short for --set seed=SEED")

    inspect = command("inspect", run_inspect, "check a corpus, and draw some of it")
    inspect.add_argument("folder", type=Path, metavar="CORPUS", help="a folder, .json or .jsonl")
    inspect.add_argument("--draw", type=Path, metavar="PNG", help="for samples (runs/samples.png)")
    inspect.add_argument("--profile", default="flickr-cpu", help="whose limits apply (flickr-cpu)")

    score = command("score", run_score, "score any model's predictions")
    score.add_argument("file", type=Path, metavar="FILE.jsonl")
    score.add_argument("--per-word", action="store_true", help="add each word's scores")

    predict = command("predict", run_predict, "fill and ground the <mask> in a caption")
    predict.add_argument("image", type=Path, nargs="?", help="a file, or `sample`")
    predict.add_argument("caption", nargs="?")
    predict.add_argument("--items", type=Path, metavar="FILE.jsonl", help="lines of image, caption")
    predict.add_argument("--draw", type=Path, metavar="PNG", help="draw the answer")

    learn = command("learn", run_learn, "teach a word from pictures and captions, with no boxes")
    learn.add_argument("word")
    learn.add_argument("file", type=Path, metavar="FILE.jsonl", help="lines of image, caption")
    learn.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the new model")
    for own in (predict, learn):
        own.add_argument("--model", help="a file, a folder or a hub name (the shipped model)")

    bench = command("bench", run_bench, "time the plain and the tuned training step", "paper")
    bench.add_argument("--images", type=int, help="how many images' captions to time")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    try:
        args.action(args)
    except (OctobertError, OSError) as error:
        print(f"octobert: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
    return 0
