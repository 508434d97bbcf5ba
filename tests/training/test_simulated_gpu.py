"""Training, evaluating and predicting on a simulated GPU, which catches mixed devices."""

import pytest
import torch
from conftest import PAPER_WIRING
from training.simulated_gpu import simulated_gpu

from octobert import load_model, score
from octobert.core.settings import merge
from octobert.metrics.evaluation import evaluate
from octobert.predict import predict

BRIEF = {
    "training": {"steps": 2, "batch_size": 2, "snapshots": []},
    "runtime": {"device": "auto", "log_every": 1},
    "experiments.acquisition_steps": 1,
}
ALL_ADDITIONS = {
    "model": {"proposal_layers": 1, "absence": True, "box_rule": "voted", "text": {"layers": 1}},
    "training": {"mask_patterns": 2},
}
FINE_GRID = {"model": {"fine_grid": True, "box_rule": "merged"}}


def test_the_simulation_refuses_what_cuda_refuses():
    with simulated_gpu(bfloat16=True):
        on_gpu, on_cpu = torch.ones(3, device="cuda"), torch.ones(3)
        assert (on_gpu * 2).is_cuda and not on_gpu.cpu().is_cuda
        with pytest.raises(TypeError, match="numpy"):
            on_gpu.numpy()
        with pytest.raises(RuntimeError, match="indices"):
            on_cpu[on_gpu.long()]
        with pytest.raises(RuntimeError, match="both"):
            torch.nn.Linear(3, 3).to("cuda")(on_cpu)


@pytest.mark.filterwarnings("ignore:'pin_memory' argument")  # which is not simulated
@pytest.mark.parametrize(
    ("changes", "bfloat16"),
    [(PAPER_WIRING, True), (ALL_ADDITIONS, False), (FINE_GRID, True)],
    ids=["the paper's wiring in bfloat16", "our additions in float16", "the fine grid"],
)
def test_a_model_trains_is_evaluated_and_predicts(new_study, monkeypatch, changes, bfloat16):
    monkeypatch.setattr("octobert.training.loop.PROBED_CAPTIONS", 2)
    with simulated_gpu(bfloat16):
        study = new_study(merge(BRIEF, changes))
        run, tests = study.train(), study.gova.seen_tests[:4]
        model, features = study.model(), study.features
        assert model.device.type == "cuda"
        gpu_scores = score(study.test(model, tests))
        question = tests[0].picture.path, tests[0].prompt
        gpu_answer = predict(model, *question)
    assert run.log().index.tolist() == [1, 2]

    on_cpu = load_model(run.model_file)
    cpu_scores = score(evaluate(on_cpu, tests, features))
    assert gpu_scores["log_ppl"] == pytest.approx(cpu_scores["log_ppl"], abs=0.01)
    cpu_answer = predict(on_cpu, *question)
    torch.testing.assert_close(gpu_answer.boxes, cpu_answer.boxes, atol=0.01, rtol=0)
