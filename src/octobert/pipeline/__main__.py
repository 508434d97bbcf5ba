"""One of the processes that `VariantRun` starts under torchrun."""

import json
import sys
from pathlib import Path

from octobert.core.errors import OctobertError
from octobert.data.readers.profiles import load_profile
from octobert.pipeline.dataset import Dataset
from octobert.pipeline.variant_run import VariantRun

file, folder, cache, variant, step = json.loads(sys.argv[1])
profile = load_profile(file)
try:
    VariantRun(
        Dataset(profile, folder and Path(folder), Path(cache)), profile, variant, step
    ).train()
except OctobertError as error:
    sys.exit(f"octobert: {error}")
