"""The commands that run a study, or prepare for one."""

import re
from functools import partial
from pathlib import Path
from typing import Any

from octobert.cli.common import Arguments, add_command, open_study, overrides_of, show
from octobert.errors import InputError
from octobert.pipeline.profiles import load_profile
from octobert.pipeline.variants import VARIANTS
from octobert.storage import runs_folder


def take_seeds(args: Arguments) -> None:
    if args.seeds is not None:
        if args.seed is not None or not re.fullmatch(r"\s*\d+(\s*,\s*\d+)*[,\s]*", args.seeds):
            raise InputError("--seeds takes numbers and commas, such as 0,1,2, in place of --seed")
        args.set.append(f"seeds={[int(seed) for seed in re.findall(r'[0-9]+', args.seeds)]}")


def run_record(args: Arguments) -> None:
    take_seeds(args)
    study = open_study(args)
    from octobert.record import record

    folder = args.to or study.outcomes
    done = record(study, folder, args.only)
    show(args, {"outcomes": folder, "measured": len(done)})


def show_plan(args: Arguments) -> None:
    seed = {} if args.seed is None else {"seed": args.seed, "seeds": []}
    profile = load_profile(args.profile, overrides_of(args) | seed)
    from octobert.experiments.costs import planned_runs

    runs = planned_runs(profile, open_study(args) if args.data or profile.world else None)
    left = runs[runs["done"].ne(True)]
    total = {"steps": int(left["steps"].sum()), "disk_gb": round(left["disk_gb"].sum(), 2)}
    table = runs.replace({"done": {True: "yes", False: "no", None: "needs --data"}})
    text = (
        f"{table.to_string(index=False)}\n\nTo do: {len(left)} of {len(runs)} runs, with at most "
        f"{total['steps']:,} steps and {total['disk_gb']} GB. Lessons and caches come on top."
    )
    show(args, {"runs": runs.to_dict("records"), "to_do": total}, text)


def run_reproduce(args: Arguments) -> None:
    take_seeds(args)
    if args.plan:
        show_plan(args)
        return
    study = open_study(args, recorded=True)
    from octobert.report.table_one import in_brief
    from octobert.reproduce import reproduce

    study = study.with_seed(min(study.profile.seeds, default=study.profile.seed))
    written = reproduce(study, args.only, args.publish)
    tables = "".join(f"\n{in_brief(path)}\n\n" for path in written if path.name == "table_1.csv")
    text = f"{tables}Tables and figures are in {study.figures}\nThe report is {study.report}"
    show(args, {"figures": study.figures, "report": study.report}, text)


def run_train(args: Arguments) -> None:
    study = open_study(args)
    run = study.train(args.variant, args.from_step, args.until_step)
    from octobert.training.distributed import is_main_process

    if is_main_process():
        if args.variant == "octobert" and run.finished:
            study.teachable()
        log = run.log()
        step = args.until_step or int(log.index[-1])
        final = run.finished and step == log.index[-1]
        logged = log.loc[step].dropna().to_dict() if step in log.index else {}
        model = run.model_file if final else run.snapshot_file(step)
        show(args, {"model": model, "step": step, **logged})


def run_notebooks(args: Arguments) -> None:
    from octobert.teaching import copy_notebooks

    copied = copy_notebooks(args.folder, args.solutions)
    show(args, {"notebooks": copied}, f"Copied {len(copied)} notebooks to {args.folder}")


def run_inspect(args: Arguments) -> None:
    from octobert.inspection import inspect

    corpus, faults, samples = inspect(args.folder, load_profile(args.profile).model, args.draw)
    counts, notes = corpus.counts(), corpus.notes
    lines = [f"{count:>9,} {name}" for name, count in counts.items()]
    for note, count in notes.items():
        lines += [f"{count:>9,} {note}", f"{'':9}   first: {notes.where[note][0]}"]
    sheet = (args.draw or runs_folder() / "samples.png") if samples else None
    if sheet:
        from octobert.report.drawing import draw_samples, save_picture

        save_picture(draw_samples(samples), sheet)
        lines.append(f"Check the boxes in {sheet}")
    report = {"notes": notes, "where": notes.where, "faults": faults, "sheet": sheet}
    show(args, counts | report, "\n".join(lines))
    if faults:
        raise InputError("\n".join([f"{len(faults):,} faults would stop a run:", *faults[:20]]))


def run_bench(args: Arguments) -> None:
    from octobert.bench import bench

    show(args, bench(args.data, args.profile, overrides_of(args), args.images))


def add_commands(commands: Any) -> None:
    command = partial(add_command, commands)
    reproduce = command("reproduce", run_reproduce, "run the notebooks", "demo")
    reproduce.add_argument(
        "--only", action="append", default=[], metavar="NOTEBOOK", help="such as 03 or pretraining"
    )
    record = command("record", run_record, "measure a study's outcomes, model by model", "demo")
    record.add_argument("--to", type=Path, metavar="DIR", help="keep them there, and add to them")
    record.add_argument(
        "--only", action="append", default=[], metavar="NAME", help="a model or an experiment"
    )
    for own in (reproduce, record):
        own.add_argument("--seeds", metavar="0,1,2", help="run each, and give tables their means")
    reproduce.add_argument("--plan", action="store_true", help="list the runs, and train nothing")
    reproduce.add_argument("--publish", action="store_true", help="update the tracked results")
    kinds = "; ".join(f"{name}: {meaning}" for name, meaning in VARIANTS.items())
    kinds += "; or one of the profile's `variants`"
    train = command("train", run_train, "pre-train one model, with no notebook", "demo")
    train.add_argument("--variant", default="octobert", metavar="V", help=kinds)
    train.add_argument("--from-step", type=int, help="the snapshot that a fine-tuning starts from")
    train.add_argument("--until-step", type=int, help="the snapshot to pause at")
    for own in (reproduce, record, train):
        own.add_argument("--out", type=Path, metavar="DIR", help="for results (runs/PROFILE)")
        own.add_argument("--seed", type=int, help="short for --set seed=SEED")

    notebooks = command("notebooks", run_notebooks, "copy the notebooks out, ready to run")
    notebooks.add_argument("folder", type=Path, metavar="DIR", help="nothing in it is overwritten")
    notebooks.add_argument("--solutions", action="store_true", help="with the exercises solved")

    inspect = command("inspect", run_inspect, "check a corpus, and draw some of it")
    inspect.add_argument("folder", type=Path, metavar="CORPUS", help="a folder, .json or .jsonl")
    inspect.add_argument("--draw", type=Path, metavar="PNG", help="for samples (runs/samples.png)")
    inspect.add_argument("--profile", default="flickr-cpu", help="whose limits apply (flickr-cpu)")

    bench = command("bench", run_bench, "time the plain and the tuned training step", "paper")
    bench.add_argument("--images", type=int, help="how many images' captions to time")
