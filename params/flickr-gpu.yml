# UNTESTED: this has never run. It is our study with a larger model and the fine grid, sized by guess so
# that OctoBERT trains in about an hour on one GPU.
extends: flickr-cpu

seeds: []

model:
  backbone: {name: facebook/dinov2-base}
  image: {square: 280}
  width: 256
  heads: 8
  feed_forward: 1024
  encoder_layers: 4
  object_layers: 4
  text_layers: 2
  queries: 30
  dropout: 0.1
  fine_grid: true
  absence: true
  box_rule: merged

training:
  steps: 20000
  batch_size: 128
  mask_patterns: 4
  weights: {mlm: 5}
  rate: 2.0e-3
  weight_decay: 0.3

runtime: {processes: auto, micro_batch: 128, workers: 8, validate_every: 2000, checkpoint_every: 2000}

experiments: {fine_tune_steps: 2000, without_init_layers: null, first_steps: null}

baselines:
  language_model: {trained_layers: null, rate: 2.0e-5}
  detector: {size: 800, regions: 36}
