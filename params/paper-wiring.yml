# The paper's wiring, at a size at which it learns in minutes: see docs/scaling.md.
extends: paper-smoke

world: {scenes: 3000, captions_per_scene: 4}

gova:
  seen: {count: 30, min_images: 40}
  seen_tests: 20
  strict: true
  validation_images: 100

model:
  # At the last stage a 64-pixel scene would have four patches. This one's features are four times
  # as large, and would drown the positions, so they are standardised.
  backbone: {stage: 3, normalise: true}
  text: {layers: 0, trained_layers: null, pretrained: false}
  vocabulary: corpus
  width: 64
  feed_forward: 128
  encoder_layers: 2

training:
  steps: 4000
  snapshots: [0.1, 0.2, 0.4, 0.6, 0.8, 1]
  batch_size: 32
  captions_per_image: 4
  augmentation: {short_sides: [56, 64]}
  weights: {mlm: 4}
  rate: 1.0e-3
  warmup: 0.025
  text_rate: 1.0e-3
  drops: [3400]

runtime: {micro_batch: 32, workers: 0, log_every: 50, validate_every: 500, checkpoint_every: 500}
