"""The benchmark of the training step."""

from octobert.speed.bench import bench
