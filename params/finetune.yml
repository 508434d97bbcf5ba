# The recipe of `finetune`. The model's own settings take the place of `model`.
extends: flickr-cpu

training:
  steps: 400      # at most: it validates after 50, 100, 200 and 400, and stops when two gain nothing
  rounds: 4
  snapshots: []

runtime: {processes: 1, log_every: 10, checkpoint_every: 50}

fast_mapping: {experience: 1000}
