"""Run under torchrun by test_trainer.py: prints how far two processes' update is from one's."""

import json
import sys
from types import SimpleNamespace

import torch
from conftest import fresh_model
from torch.nn.utils import parameters_to_vector

from octobert import Study
from octobert.model import count_targets
from octobert.training import BatchLoader, ProcessGroup, Trainer


def emptied(batch):
    """The same captions with no box and no masked token."""
    return batch._replace(
        masked_positions=batch.masked_positions[:0],
        labels=batch.labels[:0],
        boxes=batch.boxes[:, :0],
        box_tokens=batch.box_tokens[:, :0],
        box_counts=[0] * len(batch.ids),
    )


def movement(study, profile, group, steps):
    """How two steps move the weights. Plain descent, as Adam would hide a wrong gradient scale."""
    learner = Trainer(fresh_model(study), profile, group)
    learner.optimisers = [torch.optim.SGD(learner.trainable)]
    before = parameters_to_vector(learner.trainable).detach()
    for step, batches in enumerate(steps):
        learner.update(step, batches, group.sum(count_targets(batches)))
    return parameters_to_vector(learner.trainable).detach() - before


if __name__ == "__main__":
    study = Study(sys.argv[1], out=sys.argv[2])
    profile = study.profile.changed({"training.clip": 1e9, "runtime.micro_batch": 4})
    group = ProcessGroup(profile.runtime)
    assert group.size == 2
    alone = SimpleNamespace(device=group.device, size=1, sum=lambda values: values)
    halves = [BatchLoader(study.dataset.examples, profile, None, rank, 2) for rank in range(2)]
    first, second = ([stream[step] for step in range(2)] for stream in halves)
    idle = [[emptied(batch) for batch in step] for step in second]
    whole = BatchLoader(study.dataset.examples, profile.changed({"runtime.micro_batch": 16}), None)

    errors = {}
    for case, (other, together) in {
        "both learn": (second, [whole[0], whole[1]]),
        "one is idle": (idle, [a + b for a, b in zip(first, idle, strict=True)]),
    }.items():
        two = movement(study, profile, group, (first, other)[group.rank])
        one = movement(study, profile, alone, together)
        errors[case] = float((two - one).norm() / one.norm())
    if group.is_main:
        print(json.dumps(errors))
