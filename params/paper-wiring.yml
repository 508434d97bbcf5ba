# The paper's wiring, at the smallest size at which we have seen it learn: see docs/scaling.md.
extends: paper-smoke

world: {scenes: 3000, captions_per_scene: 4}

gova:
  seen: {count: 30, min_images: 40}
  seen_tests: 20
  strict: true
  validation_images: 100

model:
  backbone: {stage: 2}      # a 64-pixel scene would have only four cells at the last
  text: {layers: 0, trained_layers: null, pretrained: false}
  vocabulary: corpus
  width: 64
  feed_forward: 128
  encoder_layers: 2

training:
  steps: 2500
  snapshots: [0.1, 0.2, 0.4, 0.6, 0.8, 1]
  batch_size: 32
  captions_per_image: 4
  augmentation: {short_sides: [56, 64]}
  rate: 1.0e-3
  text_rate: 1.0e-3
  drops: [2100]

runtime: {micro_batch: 32, workers: 0, log_every: 50, validate_every: 250, checkpoint_every: 250}
