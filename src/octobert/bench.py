"""The benchmark: the trainer's step against the plain step, on the same captions and views."""

import random
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import torch
import torch.nn.functional as F
from torch.utils.flop_counter import FlopCounterMode
from tqdm import tqdm
from transformers import AutoConfig, AutoModel, AutoModelForMaskedLM, RobertaTokenizer

from octobert.data.batches import Batch
from octobert.data.images import whole_view
from octobert.data.readers.corpus import read_corpus, source_of
from octobert.data.records import Caption
from octobert.data.tokens import Tokeniser, count_tokens
from octobert.data.world import generate_world
from octobert.errors import InputError
from octobert.features import FeatureCache
from octobert.hub import fetching, load_config
from octobert.model.heads import Output
from octobert.model.losses import count_targets
from octobert.model.octobert import OctoBERT
from octobert.pipeline.profiles import Profile, load_profile
from octobert.settings import ModelSettings
from octobert.training.cpu_kernels import stock_kernels
from octobert.training.distributed import ProcessGroup, describe_device
from octobert.training.loader import BatchLoader, Group, Slot
from octobert.training.optimisers import build_optimisers
from octobert.training.step import Trainer

# On a CPU a step of 128 captions at the paper's sizes would take the plain side many minutes.
CPU_IMAGES, CPU_BATCH, CPU_PLAIN_MICRO_BATCH = 12, 30, 4


def bench(
    data: Path | None = None,
    profile: str = "paper",
    overrides: Mapping[str, Any] | None = None,
    images: int | None = None,
) -> dict[str, Any]:
    """Captions per second of both steps on one device. Without `data`, on generated scenes.

    The encoders have random weights, so nothing is downloaded.
    """
    settings = load_profile(profile, overrides)
    group = ProcessGroup(settings.runtime)
    with TemporaryDirectory() as folder:
        cache = Path(folder)
        captions = _captions(data, cache)
        timed = _Workload(settings, captions, images, group, cache)
        seconds = timed.race()
        results = {
            "profile": settings.name,
            "data": source_of(data),
            "device": describe_device(group.device),
            "threads": torch.get_num_threads(),
            "precision": str(timed.tuned.dtype).removeprefix("torch."),
            "captions": timed.captions,
            "plain_captions_per_s": timed.captions / seconds["plain"],
            "tuned_captions_per_s": timed.captions / seconds["tuned"],
            "speedup": seconds["plain"] / seconds["tuned"],
            "peak_memory_gb": _peak_memory(group.device) / 1e9,
            "tuned_gflops": timed.flops() / seconds["tuned"] / 1e9,
            "matmul_gflops": median(timed.matmul_gflops),
        }
        if settings.name == "paper":
            del timed
            fast = load_profile("flickr-cpu", {"runtime.device": settings.runtime.device})
            small = _Workload(fast, captions, None, group, cache)
            results["flickr_cpu_captions_per_s"] = small.captions / small.race(plain=False)["tuned"]
    return {name: round(v, 3) if isinstance(v, float) else v for name, v in results.items()}


def _peak_memory(device: torch.device) -> int:
    """In bytes, with both sides' models loaded: the GPU's, or else the process's."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    import resource  # not on Windows

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def _captions(data: Path | None, cache: Path) -> list[Caption]:
    if data is not None:
        corpus = read_corpus(data)
    else:
        changes = {"world": {"scenes": 400, "captions_per_scene": 5}}
        world = load_profile("demo", changes).world
        assert world is not None
        corpus = generate_world(world, cache)
    return [c for c in corpus.captions if c.picture.path and c.picture.split == "train"]


class _Workload:
    """One epoch over all the captions of a seeded sample of the images."""

    def __init__(
        self,
        profile: Profile,
        captions: list[Caption],
        images: int | None,
        group: ProcessGroup,
        cache: Path,
    ) -> None:
        texts = [caption.text for caption in captions]
        profile = profile.changed(random_encoders(profile.model, texts, cache / profile.name))
        self.group, self.profile, self.plain_profile = group, profile, profile
        cached, on_cpu = profile.model.image.square is not None, group.device.type == "cpu"
        if on_cpu and not cached:
            sizes = {
                "training.batch_size": min(profile.training.batch_size, CPU_BATCH),
                "runtime.micro_batch": profile.training.captions_per_image,
            }
            self.profile = profile.changed(sizes)
            self.plain_profile = self.profile.changed(
                {"runtime.micro_batch": CPU_PLAIN_MICRO_BATCH}
            )
        if images is None:
            images = CPU_IMAGES if on_cpu and not cached else 128
        pictures = list(dict.fromkeys(caption.picture for caption in captions))
        if not 0 < images <= len(pictures):
            raise InputError(f"--images is {images}, and there are {len(pictures)} to train on")
        chosen = set(random.Random(profile.seed).sample(pictures, images))

        tokeniser, self.vocabulary, self.features = Tokeniser(profile.model), None, None
        self.examples = tokeniser.examples([c for c in captions if c.picture in chosen])
        if profile.model.vocabulary == "corpus":
            counts = count_tokens(tokeniser.examples(captions), len(tokeniser))
            self.vocabulary = torch.from_numpy(counts.nonzero()[0])
        if cached:
            self.features = FeatureCache(cache, profile.model)
            self.features.fill(chosen, group.device)
        self.stream = BatchLoader(self.examples, self.profile, self.features)
        self.steps = self._epoch(self.stream)
        self.captions = sum(len(batch.ids) for step in self.steps for batch in step)
        self.tuned = Trainer(OctoBERT(profile.model, self.vocabulary), self.profile, group)
        self.matmul_gflops: list[float] = []  # sampled between the timed steps

    def race(self, plain: bool = True) -> dict[str, float]:
        """Each side's seconds. They take turns, so that a slow spell of the machine hits both."""
        streams: dict[str, tuple[Trainer, BatchLoader]] = {"tuned": (self.tuned, self.stream)}
        if plain:
            model = PlainOctoBERT(self.profile.model, self.vocabulary)
            stream = PlainBatchLoader(self.examples, self.plain_profile, self.features)
            streams["plain"] = PlainTrainer(model, self.profile, self.group), stream
        # The warm-up reads the next epoch, so the timed batches and their shapes are fresh, as in
        # a real run. A CPU needs only its memory touched.
        first, on_gpu = len(self.steps), self.group.device.type == "cuda"
        for learner, own in streams.values():
            for step in range(first, 2 * first if on_gpu else first + 1):
                _update(learner, own[step] if on_gpu else own[step][:1])
        sides = {name: (learner, self._epoch(own)) for name, (learner, own) in streams.items()}
        seconds = dict.fromkeys(sides, 0.0)
        for step in tqdm(range(len(self.steps)), "Timing", leave=False):
            for name, (learner, steps) in sides.items():
                seconds[name] += _time(partial(_update, learner, steps[step]), self.group.device)
                self.matmul_gflops += _matmul_gflops(self.group.device, learner.dtype)
        return seconds

    def flops(self) -> int:
        """Matrix products, convolutions and attention of the tuned side, forward and backward."""
        with torch.compiler.set_stance("force_eager"), FlopCounterMode(display=False) as counter:
            for batches in self.steps:
                _update(self.tuned, batches)
        return counter.get_total_flops()

    def _epoch(self, stream: BatchLoader) -> list[list[Batch]]:
        return [stream[step] for step in range(len(self.examples) // stream.settings.batch_size)]


def _update(learner: Trainer, batches: list[Batch]) -> None:
    learner.update(0, batches, count_targets(batches))


def _time(work: Callable[[], object], device: torch.device) -> float:
    wait = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    wait()
    started = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - started


def _matmul_gflops(device: torch.device, dtype: torch.dtype) -> list[float]:
    """The rates of some large square matrix products, in the step's own precision."""
    side = 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(side, side, device=device, dtype=dtype)
    product = partial(torch.mm, matrix, matrix, out=torch.empty_like(matrix))
    return [2 * side**3 / _time(product, device) / 1e9 for _ in range(11)]


class PlainBatchLoader(BatchLoader):
    """The captions of `BatchLoader`, under the same views, but shuffled and each with its own image."""

    def plan_epoch(self, epoch: int) -> list[list[Slot]]:
        slots = [slot for batch in super().plan_epoch(epoch) for slot in batch]
        alone = []
        for place in self.rng(epoch).permutation(len(slots)):
            index, group = slots[place]
            view = group.view or whole_view(self.examples[index].picture, self.profile.model.image)
            alone.append((index, Group([index], view)))
        size = self.settings.batch_size
        return [alone[start : start + size] for start in range(0, len(alone), size)]


class PlainOctoBERT(OctoBERT):
    def forward(self, batch: Batch) -> Output:
        height, width = (max(image.shape[axis] for image in batch.images) for axis in (0, 1))
        padded = [F.pad(x, (0, 0, 0, width - x.shape[1], 0, height - len(x))) for x in batch.images]
        everywhere = torch.arange(batch.ids.numel(), device=self.device)
        with stock_kernels():
            output = super().forward(batch._replace(images=padded, masked_positions=everywhere))
        return output._replace(word_logits=output.word_logits[batch.masked_positions])


class PlainTrainer(Trainer):
    def __init__(self, model: PlainOctoBERT, profile: Profile, group: ProcessGroup) -> None:
        super().__init__(model, profile.changed({"runtime.compile": False}), group)
        self.few_shapes = model.image_encoder.few_shapes = False
        self.optimisers = build_optimisers(model, profile.training, fused=False)


ROBERTA = {"model_type": "roberta", "max_position_embeddings": 514, "type_vocab_size": 1}
# How the profiles' models differ from transformers' defaults. Any other's are read from the hub.
SIZES: dict[str, dict[str, Any]] = {
    "FacebookAI/roberta-base": ROBERTA,
    "distilbert/distilroberta-base": ROBERTA,
    "facebook/dinov2-small": {"model_type": "dinov2", "hidden_size": 384, "num_attention_heads": 6},
    "facebook/dinov2-base": {"model_type": "dinov2"},
}


def random_encoders(settings: ModelSettings, texts: Sequence[str], folder: Path) -> dict[str, Any]:
    """The overrides that make a model use stand-ins, which this writes into `folder`.

    The tokenizer learns its pieces from the `texts`, and is filled up to the real one's size.
    """
    config = _config(settings.text.name)
    config.num_hidden_layers = max(settings.text.layers, 1)
    with fetching(settings.text.name):  # quietly
        tokenizer = RobertaTokenizer().train_new_from_iterator(
            texts, config.vocab_size, show_progress=False
        )
        tokenizer.add_tokens([f"<unused{n}>" for n in range(len(tokenizer), config.vocab_size)])
        config.pad_token_id = tokenizer.pad_token_id
        tokenizer.save_pretrained(folder / "text")
        AutoModelForMaskedLM.from_config(config).save_pretrained(folder / "text")
        backbone: dict[str, Any] = {"pretrained": False}
        if not settings.backbone.name.startswith("timm/"):
            AutoModel.from_config(_config(settings.backbone.name)).save_pretrained(folder / "image")
            backbone = {"name": str(folder / "image")}
    return {"model": {"text": {"name": str(folder / "text")}, "backbone": backbone}}


def _config(name: str) -> Any:
    return AutoConfig.for_model(**SIZES[name]) if name in SIZES else load_config(name)
