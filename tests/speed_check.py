"""Time the everyday commands as users call them. docs/speed.md reports the results.

    ./run python tests/speed_check.py DIR [--against CHECKOUT] [--only predict items]

DIR is a folder of Flickr30K Entities. With `--against`, each command is also timed with the code of
another checkout, straight afterwards. Run nothing else on the machine meanwhile.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from octobert import write_lines
from octobert.core.storage import ROOT
from octobert.data import read_flickr

PHOTOGRAPHS = 20
ONE_CORE = {"OMP_NUM_THREADS": "1"}


def run(checkout, *arguments, **variables):
    """Run a command with a checkout's code, and return its seconds and what it printed."""
    environment = os.environ | variables | {"PYTHONPATH": str(checkout / "src")}
    command = [sys.executable, "-P", "-m", "octobert", *map(str, arguments)]
    started = time.perf_counter()
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - started, done.stdout


def write_inputs(data, folder):
    """Write a corpus of a few test photographs, and a table with a trial for each caption."""
    captions = [c for c in read_flickr(data).captions if c.picture.path and c.phrases]
    pictures = [*dict.fromkeys(c.picture for c in captions if c.picture.split == "test")]
    chosen = [caption for caption in captions if caption.picture in pictures[:PHOTOGRAPHS]]
    write_lines(chosen, folder / "corpus.jsonl")
    with (folder / "trials.jsonl").open("w") as file:
        for caption in chosen:
            words = caption.text.split()
            masked = " ".join([words[0], "<mask>", *words[2:]])
            print(json.dumps({"image": str(caption.picture.path), "caption": masked}), file=file)


def predict(checkout, folder):
    seconds = [run(checkout, "predict", "sample", "A <mask>.")[0] for _ in range(3)]
    return f"{median(seconds):.1f} s"


def items(checkout, folder):
    seconds, printed = run(checkout, "predict", "--items", folder / "trials.jsonl", **ONE_CORE)
    return f"{seconds:.1f} s for {printed.count('words:')} trials, on one core"


def evaluate(checkout, folder):
    with TemporaryDirectory() as cache:
        options = ["--data", folder / "corpus.jsonl", "--cache", cache]
        seconds, _ = run(checkout, "evaluate", *options, **ONE_CORE)
    return f"{seconds:.1f} s for {PHOTOGRAPHS} photographs, on one core"


def step(checkout, folder):
    options = ["--profile", "shipped", "--images", 28]
    results = json.loads(run(checkout, "--json", "bench", *options, **ONE_CORE)[1])
    seconds = results["captions"] / results["tuned_captions_per_s"]
    return f"{seconds:.2f} s for {results['captions']} captions in {results['precision']}, one core"


def reproduce(checkout, folder):
    with TemporaryDirectory() as out:
        seconds, _ = run(checkout, "reproduce", "--profile", "flickr-cpu", "--out", out)
    return f"{seconds:.0f} s"


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (predict, items, evaluate, step, reproduce)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--against", type=Path)
    parser.add_argument("--only", nargs="+", choices=jobs, default=[*jobs])
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        write_inputs(options.data.resolve(), Path(scratch))
        for name in options.only:
            for checkout in filter(None, [ROOT, options.against]):
                result = jobs[name](checkout.resolve(), Path(scratch))
                print(f"{name}, {checkout.name}: {result}", flush=True)
