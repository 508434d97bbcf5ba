"""Timing our training step against the plain one, on the same captions and crops."""

import random
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch
from torch.utils.flop_counter import FlopCounterMode

from octobert.core.devices import describe_device
from octobert.core.errors import InputError
from octobert.core.precision import name_of
from octobert.core.settings import Profile
from octobert.data.readers.corpus import read_corpus, source_of
from octobert.data.readers.profiles import load_profile
from octobert.data.records import Caption
from octobert.data.world import generate_world
from octobert.inputs.batches import Batch
from octobert.inputs.feature_cache import FeatureCache
from octobert.inputs.tokens import Tokeniser, count_tokens
from octobert.model.losses import count_targets
from octobert.model.octobert import OctoBERT
from octobert.speed.plain_step import (
    PlainBatchLoader,
    PlainOctoBERT,
    PlainTrainer,
    stop_padding_shapes,
)
from octobert.speed.random_encoders import random_encoders
from octobert.training.distributed import ProcessGroup
from octobert.training.loader import BatchLoader
from octobert.training.trainer import Trainer


class Setup(NamedTuple):
    trainer: Trainer
    loader: BatchLoader


def bench(
    data: str | Path | None = None,
    profile: str | Path = "paper",
    overrides: Mapping[str, Any] | None = None,
    images: int | None = None,
) -> dict[str, Any]:
    """Time both steps on the captions of some `images`, by default of generated scenes.

    The encoders have the real ones' sizes and random weights, so nothing is downloaded.
    """
    settings = load_profile(profile, overrides)
    with TemporaryDirectory() as folder:
        world = load_profile("demo", {"world": {"scenes": 400, "captions_per_scene": 5}}).world
        assert world is not None
        corpus = read_corpus(data) if data else generate_world(world, Path(folder))
        captions = [c for c in corpus.captions if c.picture.path and c.picture.split == "train"]
        setups = _set_up_both(settings, captions, images, Path(folder, "timed"))
        speeds, matmul_gflops = _time_one_epoch(setups)
        trainer, loader = setups["tuned"]
        count, device = loader.epoch_steps * loader.settings.batch_size, trainer.group.device
        results: dict[str, Any] = {
            "profile": settings.name,
            "data": source_of(Path(data) if data else None),
            "device": describe_device(device),
            "threads": torch.get_num_threads(),
            "precision": name_of(trainer.dtype),
            "plain_precision": name_of(setups["plain"].trainer.dtype),
            "captions": count,
            "plain_captions_per_s": speeds["plain"],
            "tuned_captions_per_s": speeds["tuned"],
            "speedup": speeds["tuned"] / speeds["plain"],
            "peak_memory_gb": _peak_memory(device) / 1e9,
        }
        results["tuned_gflops"] = count_gflop(trainer, loader) / count * speeds["tuned"]
        results["matmul_gflops"] = matmul_gflops
        if settings.name == "paper":
            del setups, trainer
            small = load_profile("flickr-cpu", {"runtime.device": settings.runtime.device})
            tuned = _set_up_both(small, captions, None, Path(folder, "small"))["tuned"]
            results["flickr_cpu_captions_per_s"] = _time_one_epoch({"tuned": tuned})[0]["tuned"]
    return {name: round(v, 3) if isinstance(v, float) else v for name, v in results.items()}


def _set_up_both(
    profile: Profile, captions: Sequence[Caption], images: int | None, cache: Path
) -> dict[str, Setup]:
    """Build both trainers. On a CPU, batches of pixels are smaller, or a step takes minutes."""
    profile = profile.changed(random_encoders(profile.model, [c.text for c in captions], cache))
    group, training, plain = ProcessGroup(profile.runtime), profile.training, profile
    small = group.device.type == "cpu" and not profile.model.image.square
    if small:
        sizes = {"training.batch_size": min(training.batch_size, 30)}
        profile = profile.changed(sizes | {"runtime.micro_batch": training.captions_per_image})
        plain = profile.changed({"runtime.micro_batch": 4})

    pictures = list(dict.fromkeys(caption.picture for caption in captions))
    images = (12 if small else 128) if images is None else images
    if not 0 < images <= len(pictures):
        raise InputError(f"--images is {images}, and there are {len(pictures)} to train on")
    chosen = set(random.Random(profile.seed).sample(pictures, images))
    tokeniser, vocabulary, features = Tokeniser(profile.model), None, None
    examples = tokeniser.examples([c for c in captions if c.picture in chosen])
    if profile.model.vocabulary == "corpus":
        counts = count_tokens(tokeniser.examples(captions), len(tokeniser))
        vocabulary = torch.from_numpy(counts.nonzero()[0])
    if profile.model.image.square:
        features = FeatureCache(cache, profile.model)
        features.fill(chosen, group.device)

    tuned_trainer = Trainer(OctoBERT(profile.model, vocabulary), profile, group)
    plain_trainer = PlainTrainer(PlainOctoBERT(profile.model, vocabulary), profile, group)
    return {
        "tuned": Setup(tuned_trainer, BatchLoader(examples, profile, features)),
        "plain": Setup(plain_trainer, PlainBatchLoader(examples, plain, features)),
    }


def _time_one_epoch(setups: Mapping[str, Setup]) -> tuple[dict[str, float], float]:
    """Return each setup's captions per second, and the GFLOP/s of a large matrix product.

    The setups take turns step by step, so that a slow spell of the machine affects both. They warm
    up on the next epoch, so that the timed batches have fresh shapes. Making a batch is not timed.
    """
    tuned = setups["tuned"].trainer
    device, steps = tuned.group.device, setups["tuned"].loader.epoch_steps
    on_gpu = device.type == "cuda"
    for trainer, loader in setups.values():  # a CPU needs only its memory touched
        for step in range(steps, 2 * steps if on_gpu else steps + 1):
            _take_step(trainer, loader[step] if on_gpu else loader[step][:1])

    size, seconds, products = 8192 if on_gpu else 2048, dict.fromkeys(setups, 0.0), []
    matrix = torch.randn(size, size, device=device, dtype=tuned.dtype)
    for step in range(steps):
        for name, (trainer, loader) in setups.items():
            seconds[name] += _seconds_of(device, _take_step, trainer, loader[step])
            with tuned.routines():
                products += [_seconds_of(device, torch.mm, matrix, matrix) for _ in range(5)]
    speeds = {name: steps * loader.settings.batch_size / seconds[name] for name in setups}
    return speeds, 2 * size**3 / median(products) / 1e9


def _take_step(trainer: Trainer, batches: list[Batch]) -> None:
    trainer.update(0, batches, count_targets(batches))


def _seconds_of(device: torch.device, work: Callable[..., object], *arguments: Any) -> float:
    """Time a call. A GPU works in the background, so we wait for it before reading the clock."""
    wait = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    wait()
    started = time.perf_counter()
    work(*arguments)
    wait()
    return time.perf_counter() - started


def count_gflop(trainer: Trainer, loader: BatchLoader) -> float:
    """Count one epoch's arithmetic, without padding. cuDNN is off, or it would plan every shape."""
    stop_padding_shapes(trainer)
    counter = FlopCounterMode(display=False)
    with torch.compiler.set_stance("force_eager"), torch.backends.cudnn.flags(False), counter:
        for step in range(loader.epoch_steps):
            _take_step(trainer, loader[step])
    return counter.get_total_flops() / 1e9


def _peak_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    import resource  # not on Windows

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
