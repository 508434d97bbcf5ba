"""The GPU path. What can be checked without a GPU comes first."""

import warnings

import pytest
import torch
from conftest import PAPER_WIRING, fresh_model
from torch.utils._python_dispatch import TorchDispatchMode

from octobert import Lesson, Study, TrainingError, first_pairs, teach
from octobert.core.devices import choose_device
from octobert.core.settings import merge
from octobert.model import count_targets
from octobert.speed.random_encoders import random_encoders
from octobert.training import BatchLoader, ProcessGroup, Trainer

CUDA = {"runtime.device": "cuda"}


@pytest.fixture(scope="module")
def offline(tmp_path_factory):
    """The settings of `smoke` with random encoders, since a GPU host may have no network."""
    out = tmp_path_factory.mktemp("offline")
    study = Study("smoke", out=out, overrides=PAPER_WIRING)
    texts = [caption.text for caption in study.captions]
    return out, random_encoders(study.profile.model, texts, out / "encoders")


@pytest.fixture
def new_study(offline):
    out, stand_ins = offline
    base = merge(stand_ins, {"runtime.device": "cpu"})
    return lambda changes: Study("smoke", out=out, overrides=merge(base, changes))


def prepared(study, changes):
    profile = study.profile.changed(changes)
    batches = BatchLoader(study.dataset.examples, profile, study.features)[0]
    return (
        Trainer(fresh_model(study), profile, ProcessGroup(profile.runtime)),
        batches,
        count_targets(batches),
    )


def first_loss(study, changes):
    learner, batches, counts = prepared(study, changes)
    return learner.update(0, batches, counts)["loss"].item()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_half_precision_gives_the_loss_of_float32_and_float32_boxes(
    either_study, device, precision
):
    small = {"training.batch_size": 2}
    changes = small | {"runtime.device": device, "training.precision": precision}
    learner, batches, counts = prepared(either_study, changes)
    outputs = []
    learner.model.register_forward_hook(lambda _, inputs, output: outputs.append(output))
    loss = learner.update(0, batches, counts)["loss"].item()
    assert loss == pytest.approx(first_loss(either_study, small), rel=0.03)
    assert {part.dtype for part in outputs[0] if part is not None} == {torch.float32}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("backbone", ["timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k"])
def test_padding_to_few_shapes_changes_no_loss(new_study, device, backbone):
    changes = {"model.backbone": {"name": backbone, "stage": -1}, "training.batch_size": 6}
    study = new_study(merge(PAPER_WIRING, changes | {"training.augmentation.crop": 1}))
    losses, shapes = [], set()
    for few in (False, True):
        own = {"runtime.device": device, "training.precision": "float32"}
        learner, batches, counts = prepared(study, own)
        body = learner.model.image_encoder.backbone.body
        for name, tensor in body.named_parameters():  # as built, most blocks do nothing
            if "bn" in name:
                torch.nn.init.uniform_(tensor, 0.1, 0.5)
        learner.few_shapes = learner.model.image_encoder.few_shapes = few
        if few:
            body.register_forward_pre_hook(lambda _, inputs: shapes.add(inputs[0].shape[2:]))
        losses.append(learner.update(0, batches, counts))
    assert len({image.shape for image in batches[0].images}) > 1 and shapes == {(128, 128)}
    torch.testing.assert_close(*losses, rtol=1e-5 if device == "cpu" else 1e-2, atol=1e-5)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_lesson_in_float16_takes_all_its_steps(new_study, monkeypatch, device):
    study, taken = new_study({"runtime.device": device, "training.precision": "float16"}), []
    optimiser_step = Trainer.optimiser_step

    def watched(trainer, step):
        taken.append((step, optimiser_step(trainer, step)))
        return taken[-1][1]

    monkeypatch.setattr(Trainer, "optimiser_step", watched)
    lesson = Lesson(first_pairs(study.gova.shots, study.gova.unseen, 1), 2, 1e-3, 0.5)
    teach(fresh_model(study), lesson, study.profile, study.features)
    assert taken[0] == (0, False)  # the first loss scale overflows
    assert [step for step, done in taken if done] == [0, 1]


def test_a_pretraining_step_that_overflows_float16_is_taken_again(new_study, monkeypatch):
    changes = {"training": {"batch_size": 2, "precision": "float16"}}
    trainer, batches, counts = prepared(new_study({}), changes)
    bias = trainer.model.word_head.output.bias
    before = bias.detach().clone()
    trainer.update(0, batches, counts)
    assert trainer.scaler.get_scale() < 2**16  # the first loss scale overflowed
    assert not bias.equal(before) and trainer.optimisers[0].state[bias]["step"] == 1

    bias.data.fill_(torch.nan)
    monkeypatch.setattr("octobert.training.trainer.MAX_OVERFLOWS", 2)
    with pytest.raises(TrainingError, match="step 2 are not finite at any float16 loss scale"):
        trainer.update(1, batches, counts)


@pytest.mark.parametrize(
    ("card", "built", "device"),
    [
        ((6, 1), ["sm_75", "sm_90"], "cpu"),
        ((8, 9), ["sm_86"], "cuda"),
        ((12, 0), ["sm_90"], "cpu"),
        ((12, 0), ["sm_90", "compute_90"], "cuda"),
    ],
)
def test_a_gpu_is_chosen_only_if_torch_has_its_kernels(monkeypatch, card, built, device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: card)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)
    assert choose_device("auto").type == device


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_lesson_leaves_the_callers_model_where_it_was(new_study, device):
    study = new_study(PAPER_WIRING | {"runtime.device": device})
    lesson = Lesson(first_pairs(study.gova.shots, study.gova.unseen, 1), 1, 1e-3, 0.5)
    model = fresh_model(study)
    teach(model, lesson, study.profile, study.features).double()  # which moves them as `to` does
    assert {(p.device.type, p.dtype) for p in model.parameters()} == {("cpu", torch.float32)}


def test_a_step_reads_no_value_back_except_the_matchers_costs(either_study):
    """These are the operations that would make a GPU wait, wherever they run."""
    learner, batches, counts = prepared(either_study, {})
    learner.update(0, batches, counts)
    waits = []

    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            name = operation.__name__.split(".")[0]
            by_mask = name in ("index", "index_put_") and any(
                index is not None and index.dtype == torch.bool for index in args[1]
            )
            if by_mask or name in ("_local_scalar_dense", "nonzero", "masked_select", "equal"):
                waits.append(name)
            return operation(*args, **(kwargs or {}))

    with Spy():
        learner.update(1, batches, counts)
        assert waits == []
        counts[0].item()
    assert waits == ["_local_scalar_dense"]


@pytest.mark.gpu
@pytest.mark.parametrize("compiled", [False, True])
def test_a_gpu_gives_the_loss_of_a_cpu(either_study, compiled):
    changes = CUDA | {"training.precision": "float32", "runtime.compile": compiled}
    assert first_loss(either_study, changes) == pytest.approx(
        first_loss(either_study, {}), rel=0.01
    )


@pytest.mark.gpu
def test_a_step_waits_for_the_gpu_only_in_the_matcher(new_study):
    learner, batches, counts = prepared(new_study(PAPER_WIRING), CUDA)
    learner.update(0, batches, counts)
    with warnings.catch_warnings(record=True) as waits:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        learner.update(1, batches, counts)
        torch.cuda.set_sync_debug_mode("default")
    places = [wait.filename for wait in waits if "synchronizing CUDA" in str(wait.message)]
    assert len(places) == 1 and places[0].endswith("matching.py"), places


@pytest.mark.gpu
@pytest.mark.parametrize("processes", [1, 2])
def test_training_on_gpus_lowers_the_loss(new_study, processes):
    if torch.cuda.device_count() < processes:
        pytest.skip("needs two GPUs")
    runtime = {"runtime.processes": processes, "runtime.workers": 2}
    loss = new_study(PAPER_WIRING | CUDA | runtime).train().log()["loss"]
    assert loss.iloc[-1] < 0.9 * loss.iloc[0]
