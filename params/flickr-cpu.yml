# Our study: a small model that trains without a GPU, on a large subset of Flickr30K Entities.
extends: paper

seeds: [0, 1, 2]

gova:
  unseen: {count: 31, min_images: 70, pool: 36}
  tuning: {count: 6, min_images: 24, pool: 12}
  seen_tests: 30
  unseen_tests: 30
  strict: true
  validation_images: 250
  analysis_min_images: 15

model:
  backbone: {name: facebook/dinov2-small, normalise: true, colour_bins: 4}
  image: {square: 196}
  text: {frozen: true}      # so RoBERTa's states are cached
  stack: 2
  width: 128
  heads: 4
  feed_forward: 256
  encoder_layers: 2
  object_layers: 3
  text_layers: 1
  queries: 14
  dropout: 0
  pre_norm: true
  anchored: true
  vocabulary: corpus
  box_rule: suppressed

training:
  steps: 3000
  snapshots: [0.1, 0.2, 1]
  batch_size: 64
  captions_per_image: 2
  bucket_batches: 50
  augmentation: {mirror: 0.5, shift: 1, channel_dropout: 0.1}
  mask_patterns: 2
  mask_groundable: 0.5      # each groundable word is masked in one of the two patterns
  weights: {mlm: 8, giou: 4, contrastive: 0.5}
  no_object_weight: 0.2
  optimiser: muon
  rate: 3.0e-3
  text_rate: 3.0e-4
  warmup: 0.03
  decay: 0.7
  drops: []
  weight_decay: 0.1

runtime:
  processes: 2              # at this size, faster than one process with twice the threads
  micro_batch: 64
  workers: 0
  validate_every: 500
  checkpoint_every: 500

# docs/protocol.md gives the reasons for these.
experiments:
  fine_tune_steps: 300
  fine_tune_rounds: 4
  without_init_layers: 1
  first_steps: 0.1
  shorter: [0.1, 0.3333]
  onset_schedule: 0.3333
  acquisition_steps: 16

baselines:
  language_model: {trained_layers: 4, steps: 400, rounds: 4, batch_size: 32, rate: 1.0e-4}
  detector: {size: 256, regions: 16}
  producer: [FacebookAI/roberta-base, HuggingFaceTB/SmolVLM-256M-Instruct]
  localiser: google/owlvit-base-patch32

few_shot:
  steps_per_word: 25
  one_class_steps: [25, 50, 100, 200]
  rates: [3.0e-4, 1.0e-3, 3.0e-3]
  mask_rates: [0.15, 0.4]
  seen_sample: 240

naming:
  train_images: 4500
  backbone: {name: timm/resnet18.a1_in1k}
  crop: 128
  hypernyms: [animal, building, clothes, clothing, food, instrument, object, outfit, people, person,
              structure, toy, vehicle, water]
  plurals: null

fast_mapping: {recipe_steps: [25, 50], rehearsal_steps: 25}
