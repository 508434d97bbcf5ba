# The default: generated scenes, a few minutes on a laptop, and no data set to fetch.
extends: flickr-cpu

world:                      # replaces --data
  scenes: 6000
  captions_per_scene: 4
  size: 128                 # pixels
  seed: 0

gova:
  seen: {count: 60, min_images: 100}
  unseen: {count: 12, min_images: 60, pool: 16}
  seen_tests: 20
  unseen_tests: 20
  validation_images: 150
  analysis_min_images: 10

model:
  backbone: {name: timm/resnet18.a1_in1k, stage: 3, colour_bins: 3}
  image: {square: 128}
  stack: 1
  width: 96
  feed_forward: 192
  queries: 10

training:
  steps: 1000
  batch_size: 32
  augmentation: {mirror: 0, shift: 0}
  rate: 3.0e-3
  decay: 0.4

runtime:
  log_every: 20
  validate_every: 200
  checkpoint_every: 200
