# The shipped model: the best OctoBERT that we could train on a CPU. See docs/departures.md.
extends: flickr-cpu

seeds: []

model:
  width: 256
  feed_forward: 512
  fine_grid: true
  absence: true
  box_rule: merged

training:
  steps: 2600
  batch_size: 128
  weights: {mlm: 5}
  weight_decay: 0.3
