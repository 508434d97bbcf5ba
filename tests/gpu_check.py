"""All that should be checked on a GPU before a long run, with no network and in 10 minutes.

    python tests/gpu_check.py [--out DIR] [--only CHECK] [--pretrained] [--pack]

Without a GPU it runs the same checks on the CPU, with a small benchmark and no time limit.
docs/scaling.md says how to read the result.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CARRIED = ROOT / ".offline"
RARE = ["pydantic", "pydantic_core", "annotated_types", "typing_inspection"]  # on GPU hosts
ICONS = ["metadata/icons.json", "webfonts/fa-solid-900.ttf"]
OCTOBERT = [sys.executable, "-m", "octobert"]
SECONDS = 590


def pack():
    """Copy the few packages that an image for deep learning may lack."""
    for name in RARE:
        shutil.copytree(Path(find_spec(name).origin).parent, CARRIED / name, dirs_exist_ok=True)
    package = Path(find_spec("fontawesomefree").origin).parent
    for name in ["__init__.py", *(f"static/fontawesomefree/{own}" for own in ICONS)]:
        (target := CARRIED / package.name / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(package / name, target)


def open_study(args, name, changes):
    from octobert import Study
    from octobert.speed.random_encoders import random_encoders

    study = Study("paper-wiring", out=args.out / name, overrides=changes)
    if args.pretrained:
        return study
    texts = [caption.text for caption in study.captions]
    stand_ins = random_encoders(study.profile.model, texts, study.out / "encoders")
    return study.changed(stand_ins)


def tests(args):
    command = [sys.executable, "-m", "pytest", "-q", "-rf", ROOT / "tests/training/test_gpu.py"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    print(done.stdout, file=sys.stderr)
    return {"passed": done.returncode == 0, "summary": done.stdout.splitlines()[-1]}


def bench(args, compiled=False):
    from octobert.speed import bench

    changes = {"runtime.compile": compiled} | {"training.precision": "bfloat16"}
    small = {} if args.gpu else {"profile": "paper-smoke", "images": 4}
    overrides = changes if args.gpu else {"runtime.compile": compiled}
    result = bench(overrides=overrides, **small)
    return {"passed": result["tuned_captions_per_s"] > 0} | result


def resume(args):
    """A run that is stopped by a signal and started again ends as an unbroken one does."""
    from octobert.data.readers.profiles import profile_file

    changes = {"world.scenes": 1000, "gova.seen.min_images": 15, "gova.validation_images": 20}
    changes |= {"training": {"steps": 60, "snapshots": []}, "runtime.log_every": 5}
    study = open_study(args, "resume", changes | {"experiments.acquisition_steps": 1})
    shutil.rmtree(study.out / "models", ignore_errors=True)
    unbroken = study.train().log()["loss"].iloc[-1]
    shutil.rmtree(study.out / "models")
    command = [
        *OCTOBERT,
        "train",
        f"--profile={profile_file(study.profile, study.cache)}",
        f"--out={study.out}",
    ]
    run = study.run()
    with subprocess.Popen(command) as process:
        while process.poll() is None and run.last_logged < 10:
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
    stopped_at = int(study.run().log().index[-1])
    resumed = study.train().log()["loss"].iloc[-1]
    passed = stopped_at < 60 and abs(resumed - unbroken) < 0.03 * unbroken  # a GPU's sums vary
    return {"passed": passed, "stopped_at": stopped_at, "loss": resumed, "unbroken": unbroken}


def wiring(args):
    """The paper's wiring learns to locate words in scenes that it has never seen."""
    import matplotlib.pyplot as plt
    import pandas as pd

    from octobert.report import as_outcomes, draw_curve, save_csv, summarise
    from octobert.report.figures import use_style

    changes = {"experiments.acquisition_steps": 1, "runtime.workers": 6 if args.gpu else 0}
    study = open_study(args, "wiring", changes)
    study.train()
    own, rows = study.gova.seen_tests, []
    for step in study.profile.training.snapshot_steps:
        model = study.model("octobert", step)
        answers = {"octobert": study.test(model, own)} | study.controls(model, own)
        del answers["unigram-guess"]
        rows += [as_outcomes(a).assign(step=step, model=name) for name, a in answers.items()]
    table = summarise(pd.concat(rows), ["model", "step"])
    table = table.filter(regex="^(model|step|n|iou_all.*|hr@1(_low|_high)?)$")
    save_csv(table.assign(source=study.profile.name), args.out / "learning.csv")

    use_style()
    figure, axes = plt.subplots(figsize=(6, 3.2))
    for (name, curve), line in zip(table.groupby("model"), ["-", ":", "--"], strict=True):
        draw_curve(axes, curve, "step", "iou_all", name, linestyle=line)
    backbone = "pre-trained" if args.pretrained else "random"
    axes.set(title=f"profile paper-wiring, held-out scenes, {backbone} ResNet-50")
    axes.set(xlabel="step", xlim=(0, None), ylim=(0, None))
    axes.legend()
    figure.savefig(args.out / "learning.png", dpi=130)
    last = table[table["step"] == table["step"].max()].set_index("model")
    passed = last.loc["octobert", "iou_all_low"] > last.drop("octobert")["iou_all_high"].max()
    return {"passed": bool(passed)} | last["iou_all"].round(3).to_dict()


CHECKS = {"bench": bench, "tests": tests, "resume": resume, "wiring": wiring}
CHECKS["bench-compiled"] = lambda args: bench(args, compiled=True)


def run_all(args):
    """Each check has a process of its own, so that a failure does not stop the others."""
    import torch

    started, results = time.monotonic(), {}
    for name in args.only or CHECKS:
        (file := args.out / f"{name}.json").unlink(missing_ok=True)
        command = [sys.executable, __file__, f"--out={args.out}", f"--one={name}"]
        left = SECONDS - (time.monotonic() - started) if torch.cuda.is_available() else None
        try:
            subprocess.run(command + ["--pretrained"] * args.pretrained, timeout=left, check=True)
            results[name] = json.loads(file.read_text())
        except subprocess.SubprocessError as error:
            results[name] = {"passed": False, "error": type(error).__name__}
        print(name, json.dumps(results[name]), flush=True)
        (args.out / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    return 0 if all(own["passed"] for own in results.values()) else 1


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, default=ROOT / "runs" / "gpu-check")
    parser.add_argument("--only", action="append", choices=CHECKS)
    parser.add_argument("--pretrained", action="store_true", help="download the real encoders")
    parser.add_argument("--pack", action="store_true", help="fill .offline/, and check nothing")
    parser.add_argument("--one", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.pack:
        return pack()
    args.out.mkdir(parents=True, exist_ok=True)
    if not args.one:
        os.environ["PYTHONPATH"] = os.pathsep.join(map(str, [ROOT / "src", CARRIED]))
        os.environ |= {} if args.pretrained else {"HF_HUB_OFFLINE": "1"}
        return run_all(args)
    import torch

    from octobert.core.devices import choose_device, describe_device

    args.gpu, started = torch.cuda.is_available(), time.monotonic()
    result = CHECKS[args.one](args) | {"device": describe_device(choose_device("auto"))}
    result |= {"passed": bool(result["passed"]), "seconds": round(time.monotonic() - started)}
    (args.out / f"{args.one}.json").write_text(json.dumps(result))
    return 0


if __name__ == "__main__":
    sys.exit(main())
