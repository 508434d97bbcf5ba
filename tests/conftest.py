import os
import platform
from pathlib import Path

# The tests compare numbers closely, so they and their subprocesses use float32 on every processor.
if platform.machine() in ("x86_64", "AMD64"):
    os.environ["ATEN_CPU_CAPABILITY"] = "avx2"

import pytest
import torch

from octobert import OctoBERT, Study
from octobert.data import read_flickr

# The paper's wiring, on pixels, at a size that trains in a moment.
PAPER_WIRING = {
    "model": {
        "backbone": {"normalise": False, "colour_bins": 0},
        "image": {"square": None, "short_side": 64, "long_side": 96},
        "text": {"layers": 1, "window": 0},
        "pre_norm": False,
        "anchored": False,
    },
    "training": {
        "captions_per_image": 2,
        "augmentation.short_sides": [48, 64, 80],
        "optimiser": "adamw",
    },
}


def folder_in(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable])


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no GPU")


@pytest.fixture(scope="session")
def flickr_folder():
    return folder_in("OCTOBERT_FLICKR")


@pytest.fixture(scope="session")
def authors_folder():
    return folder_in("OCTOBERT_AUTHORS")


@pytest.fixture(scope="session")
def flickr(flickr_folder):
    return read_flickr(flickr_folder)


@pytest.fixture(scope="session")
def shared_out(tmp_path_factory):
    return tmp_path_factory.mktemp("out")


@pytest.fixture(scope="session")
def smoke(shared_out):
    return Study("smoke", out=shared_out, overrides={"runtime.device": "cpu"})


@pytest.fixture
def new_study(smoke, tmp_path):
    """Make smoke studies that share the scenes and features, but no training run."""
    smoke.features  # noqa: B018

    def make(overrides=None, name="out"):
        out = tmp_path / name
        if not out.exists():
            out.mkdir()
            (out / "cache").symlink_to(smoke.cache)
        return Study("smoke", out=out, overrides={"runtime.device": "cpu", **(overrides or {})})

    return make


@pytest.fixture(params=["fast recipe", "paper wiring"])
def either_study(request, new_study):
    return new_study(PAPER_WIRING if request.param == "paper wiring" else {})


def fresh_model(study):
    torch.manual_seed(0)
    return OctoBERT(study.profile.model, study.dataset.vocabulary)
