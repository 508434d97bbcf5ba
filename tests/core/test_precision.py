"""Which precision is chosen, and that results of two precisions never stand in for each other."""

import pytest
import torch
from conftest import fresh_model
from precision_check import ImitatedInstructions

from octobert import Lesson, Study, first_pairs, load_model, load_profile, score, teach
from octobert.core.devices import CPU
from octobert.core.precision import (
    fast_products,
    feature_precision,
    has_bfloat16,
    training_precision,
)
from octobert.data.readers.trials import sample_photograph
from octobert.experiments import count_size
from octobert.inputs import FeatureCache
from octobert.inputs.tokens import Tokeniser
from octobert.metrics.evaluation import cloze_batch
from octobert.metrics.outcomes import origin_of
from octobert.model import count_targets
from octobert.pipeline.measurement import Measurement
from octobert.predict import predict
from octobert.report import sample_captions
from octobert.training import BatchLoader, ProcessGroup, Trainer
from octobert.training.optimisers import orthogonalise


@pytest.fixture
def set_processor(monkeypatch):
    def set_to(bfloat16, capability="AVX512"):
        monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
        capabilities = {"avx512_bf16": bfloat16}
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities, raising=False)

    return set_to


@pytest.mark.parametrize(
    ("native", "setting", "training", "features"),
    [
        (True, "auto", torch.bfloat16, torch.bfloat16),
        (True, "float32", torch.float32, torch.float32),
        (False, "auto", torch.float32, torch.float32),
        (False, "bfloat16", torch.bfloat16, torch.float32),
    ],
)
def test_bfloat16_is_the_default_only_where_it_is_native(
    set_processor, native, setting, training, features
):
    set_processor(native)
    assert training_precision(setting, CPU) == training
    assert feature_precision(setting, CPU) == features


def test_limiting_torch_to_avx2_switches_bfloat16_off(set_processor):
    set_processor(True, capability="AVX2")
    assert not has_bfloat16()


def test_a_gpu_reads_the_text_states_that_it_cached_whatever_its_host_has(set_processor):
    set_processor(True)
    assert feature_precision("auto", torch.device("cuda")) == torch.float32


@pytest.mark.parametrize("rows", [1, 12, 1000])
def test_fast_products_keep_the_precision_of_float32(rows):
    torch.manual_seed(0)
    left, right = torch.randn(rows, 384), torch.randn(384, 512)
    with fast_products(CPU):
        product = left @ right
    # In bfloat16, the largest error would be about 0.2.
    assert (product - left.double() @ right.double()).abs().max() < 1e-3


def test_fast_products_leave_torch_as_they_found_it():
    before = torch.backends.mkldnn.matmul.fp32_precision
    with pytest.raises(ZeroDivisionError), fast_products(CPU):
        raise ZeroDivisionError
    assert torch.backends.mkldnn.matmul.fp32_precision == before
    assert torch.get_float32_matmul_precision() == "highest"


def test_a_gpu_keeps_its_fused_attention():
    with fast_products(torch.device("cuda")):
        assert torch.backends.cuda.flash_sdp_enabled()


def test_each_precision_has_runs_and_results_of_its_own(set_processor, new_study):
    folders, keys = set(), set()
    for native in (False, True):
        set_processor(native)
        study = new_study()
        folders.add(study.run().folder)
        keys.add(str(Measurement(study, count_size, "octobert", 0).key))
    assert len(folders) == len(keys) == 2


def test_a_result_records_its_precision(new_study):
    study = new_study({"training": {"steps": 2, "batch_size": 2, "precision": "bfloat16"}})
    study.measure(count_size, ["octobert"])
    assert origin_of(study.outcomes / "sizes" / "octobert.0.csv.xz").precision == "bfloat16"


def test_a_study_with_another_precision_reads_other_features(set_processor, tmp_path):
    set_processor(True)
    quick = Study("smoke", out=tmp_path, overrides={"runtime.device": "cpu"})
    exact = quick.changed({"training.precision": "float32"})
    caches = [study.dataset.features(study.profile.model, []) for study in (quick, exact)]
    assert [cache.precision for cache in caches] == [torch.bfloat16, torch.float32]
    assert caches[0].folder != caches[1].folder


def test_features_in_bfloat16_are_near_those_in_float32(new_study, tmp_path):
    study = new_study({"model.text.layers": 1})
    model, examples = fresh_model(study), study.gova.validation[:1]
    items, shown = study.dataset.tokeniser.clozes(examples), [examples[0].picture]
    grids, states = [], []
    for precision in (torch.float32, torch.bfloat16):
        features = FeatureCache(tmp_path, study.profile.model, precision)
        batch = cloze_batch(model, items, shown, features)
        grids.append(batch.images[0].float())
        states.append(batch.text_states.float())
    for exact, rounded in (grids, states):
        assert 0 < (rounded - exact).norm() / exact.norm() < 0.05


@pytest.mark.parametrize(
    ("setting", "iterates_in"), [("bfloat16", torch.bfloat16), ("float16", torch.float32)]
)
def test_muon_iterates_in_bfloat16_only_if_training_does(smoke, setting, iterates_in):
    profile = smoke.profile.changed({"training.precision": setting})
    _, muon = Trainer(fresh_model(smoke), profile, ProcessGroup(profile.runtime)).optimisers
    assert muon.precision == iterates_in


def test_orthogonalising_in_bfloat16_gives_nearly_the_same_update():
    torch.manual_seed(0)
    matrices = torch.randn(3, 16, 32)
    exact, rounded = orthogonalise(matrices), orthogonalise(matrices, torch.bfloat16)
    assert rounded.dtype == torch.float32
    assert 0 < (rounded - exact).norm() / exact.norm() < 0.1


def test_an_answer_does_not_depend_on_the_processor(set_processor):
    model, answers = load_model(), []
    for native in (False, True):
        set_processor(native)
        answers.append(predict(model, sample_photograph(), "A <mask> smiles."))
    assert answers[0] == answers[1]


def test_a_study_trains_is_evaluated_and_learns_words_in_bfloat16(set_processor, tmp_path):
    set_processor(True)
    changes = {"training.steps": 3, "runtime.device": "cpu"}
    study = Study("smoke", out=tmp_path, overrides=changes)
    lesson = Lesson(first_pairs(study.gova.shots, study.gova.unseen, 1), 2, 1e-3, 0.5)
    with ImitatedInstructions():
        taught = teach(study.model(), lesson, study.profile, study.features)
        scores = score(study.test(taught, study.gova.seen_tests))
    assert study.features.precision == torch.bfloat16
    assert {weight.dtype for weight in taught.parameters()} == {torch.float32}
    assert 0 < scores["log_ppl"] < 10 and scores["iou_all"] > 0


@pytest.mark.parametrize(
    "variant", ["without-init", "without-o", "detect-and-recognize", "language-model-ft"]
)
def test_the_other_architectures_train_in_bfloat16(set_processor, new_study, variant):
    set_processor(True)
    study = new_study({"training": {"steps": 4, "batch_size": 4}})
    with ImitatedInstructions():
        predictions = study.test(study.model(variant), study.gova.seen_tests[:8])
    assert 0 < score(predictions)["log_ppl"] < 20


def test_the_shipped_model_has_nearly_the_same_loss_in_bfloat16(set_processor, tmp_path):
    set_processor(True)
    losses, model = [], load_model()
    examples = Tokeniser(model.settings).examples(sample_captions())
    for setting in ("float32", "auto"):
        changes = {"training": {"precision": setting, "batch_size": 4}, "runtime.device": "cpu"}
        profile = load_profile("shipped", changes | {"runtime.processes": 1})
        features = FeatureCache(tmp_path, model.settings, feature_precision(setting, CPU))
        trainer = Trainer(model.clone(), profile, ProcessGroup(profile.runtime))
        with ImitatedInstructions():
            batches = BatchLoader(examples, profile, features)[0]
            losses.append(trainer.update(0, batches, count_targets(batches))["loss"].item())
        assert trainer.finite()
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.05)
