"""The commands that run the study, or a part of it."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import octobert
from octobert.cli.options import (
    Data,
    Device,
    Only,
    Out,
    Profile,
    ReuseOld,
    Seed,
    Seeds,
    Set,
    overrides_of,
)
from octobert.cli.output import show
from octobert.core.errors import InputError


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
    overrides = overrides_of(changes, device, reuse_old, seeds)
    settings = _load_profile(profile, seed, seeds, overrides)
    if plan:
        has_data = data or settings.world
        study = octobert.Study(profile, data, out, seed, overrides) if has_data else None
        return _show_plan(settings, study)
    from octobert.report.table_one import in_brief

    study = octobert.Study(profile, data, out, seed, overrides, recorded=True)
    written = octobert.reproduce.reproduce(study, only or (), publish)
    tables = "".join(f"\n{in_brief(path)}\n\n" for path in written if path.name == "table_1.csv")
    report = study.out / "report" / "index.html"
    text = f"{tables}Tables and figures are in {study.figures}\nThe report is {report}"
    return show({"figures": study.figures, "report": report}, text)


def _load_profile(name: str, seed: int | None, seeds: str | None, overrides: dict[str, Any]) -> Any:
    """Check the settings first, so that a typing mistake need not wait for torch to load."""
    if seed is None:
        return octobert.load_profile(name, overrides)
    if seeds is not None:
        raise InputError("--seeds takes numbers and commas, such as 0,1,2, in place of --seed")
    return octobert.load_profile(name, overrides | {"seed": seed, "seeds": []})


def _show_plan(profile: Any, study: Any) -> None:
    from octobert.experiments.plan import planned_runs

    runs = planned_runs(profile, study)
    left = runs[runs["done"].ne(True)]
    total = {"steps": int(left["steps"].sum()), "disk_gb": round(left["disk_gb"].sum(), 2)}
    table = runs.replace({"done": {True: "yes", False: "no", None: "needs --data"}})
    text = (
        f"{table.to_string(index=False)}\n\nTo do: {len(left)} of {len(runs)} runs, with at most "
        f"{total['steps']:,} steps and {total['disk_gb']} GB. "
        "Few-shot fine-tuning and the caches are not counted."
    )
    show({"runs": runs.to_dict("records"), "to_do": total}, text)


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
    to: Annotated[Path | None, Option(help="Keep the results there, and add to them")] = None,
) -> None:
    """Compute a study's results model by model, with no tables or figures."""
    overrides = overrides_of(changes, device, reuse_old, seeds)
    _load_profile(profile, seed, seeds, overrides)
    study = octobert.Study(profile, data, out, seed, overrides)
    done = octobert.record.record(study, to, only or ())
    show({"outcomes": to or study.outcomes, "measured": len(done)})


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
    overrides = overrides_of(changes, device, reuse_old)
    _load_profile(profile, seed, None, overrides)
    from octobert.pipeline.few_shot_learner import teachable
    from octobert.pipeline.variants import variant_settings
    from octobert.training.distributed import is_main_process

    study = octobert.Study(profile, data, out, seed, overrides)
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


def notebooks(
    folder: Annotated[Path, Argument(help="Nothing in it is overwritten")],
    solutions: Annotated[bool, Option("--solutions", help="With the exercises solved")] = False,
) -> None:
    """Copy the notebooks out, ready to run."""
    from octobert.report.publishing import copy_notebooks

    copied = copy_notebooks(folder, solutions)
    show({"notebooks": copied}, f"Copied {len(copied)} notebooks to {folder}")


def bench(
    profile: Profile = "paper",
    data: Data = None,
    changes: Set = None,
    device: Device = None,
    images: Annotated[int | None, Option(help="How many images' captions to time")] = None,
) -> None:
    """Time the plain and the tuned training step."""
    overrides = overrides_of(changes, device)
    from octobert import speed

    show(speed.bench(data, profile, overrides, images))
