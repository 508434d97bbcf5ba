"""Object naming with linear models (Zarrieß and Schlangen, 2017)."""

from octobert.naming.metrics import (
    gold_rank,
    similarity_among,
    similarity_of_errors,
    similarity_to_gold,
)
from octobert.naming.models import Combination, Projection, SimWap, Transfer, Wac, top_k
from octobert.naming.regions import POSITIONS
from octobert.naming.task import build_task
