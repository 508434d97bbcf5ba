# The default: generated scenes, half an hour or less on a laptop, and no data set to fetch.
extends: paper

world:                      # replaces --data
  scenes: 6000
  captions_per_scene: 4
  size: 128                 # pixels
  seed: 0

gova:
  seen: {count: 60, min_images: 100}
  unseen: {count: 12, min_images: 60, pool: 16}
  tuning: {count: 4, min_images: 40, pool: 6}
  seen_tests: 20
  unseen_tests: 20
  strict: true
  validation_images: 150
  analysis_min_images: 10

model:
  backbone: {name: timm/resnet18.a1_in1k, stage: 3, normalise: true, colour_bins: 3}
  image: {square: 128}
  text: {layers: 0, frozen: true, window: 2}   # RoBERTa's embeddings, and none of its layers
  stack: 2
  width: 96
  heads: 4
  feed_forward: 192
  encoder_layers: 2
  object_layers: 2
  text_layers: 1
  queries: 10
  dropout: 0
  pre_norm: true
  anchored: true
  vocabulary: corpus

training:
  steps: 1200
  snapshots: [0.1, 0.25, 1]
  batch_size: 32
  captions_per_image: 1
  bucket_batches: 50
  weights: {mlm: 8, giou: 4, contrastive: 0.5}
  no_object_weight: 0.2
  optimiser: muon
  rate: 3.0e-3
  text_rate: 3.0e-4
  warmup: 0.03
  decay: 0.4
  drops: []
  weight_decay: 0.1

runtime:
  processes: 1
  jobs: 2                   # such small models gain little from a second thread
  micro_batch: 64
  workers: 0
  log_every: 20
  validate_every: 300
  checkpoint_every: 300

experiments:
  short: 0.25
  fine_tune_steps: 120
  warmup_check: 0.05
  onsets: [0.5, 0.75]
  acquisition_steps: 8
  acquisition_tests: 4

baselines:
  language_model: {name: distilbert/distilroberta-base, layers: 6, trained_layers: 2,
                   steps: 50, batch_size: 16, rate: 3.0e-4}
  detector: {name: blobs, size: 128, regions: 10}

few_shot: {steps_per_word: 8, rates: [1.0e-3, 3.0e-3], seen_sample: 60}

naming:
  train_images: 1200
  test_images: 400
  names: 100
  backbone: {name: timm/resnet18.a1_in1k, stage: 3}
  crop: 48
  hypernyms: [animal, animals, building, food, instrument, tool, vehicle, vehicles]
  plurals: null

fast_mapping: {experience: 2000, draws: 1, trusts: [1.5], freedoms: [2, 2.8], readings: [0.25, 0.5],
               recipe_steps: [16], rehearsal_steps: 16, synonyms: 12}
