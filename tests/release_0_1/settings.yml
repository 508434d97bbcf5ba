name: smoke
seed: 0
world:
  scenes: 400
  captions_per_scene: 2
  size: 64
  seed: 0
checkpoint: null
gova:
  seen:
    count: 12
    min_images: 15
    pool: null
  unseen:
    count: 3
    min_images: 10
    pool: 6
  tuning:
    count: 2
    min_images: 4
    pool: 4
  seen_tests: 4
  unseen_tests: 4
  shots: 4
  strict: true
  max_moved: 0.1
  validation_images: 20
  analysis_min_images: 3
  seed: 0
model:
  architecture: octobert
  detector: null
  backbone:
    name: timm/resnet18.a1_in1k
    pretrained: true
    stage: 3
    normalise: true
    colour_bins: 3
  image:
    square: 64
    short_side: 800
    long_side: 1333
  text:
    name: FacebookAI/roberta-base
    pretrained: true
    layers: 0
    frozen: true
    trained_layers: null
    window: 2
  stack: 1
  width: 8
  heads: 2
  feed_forward: 8
  encoder_layers: 2
  object_layers: 2
  text_layers: 1
  queries: 3
  dropout: 0.0
  pre_norm: true
  anchored: true
  text_reads: last
  positions: 256
  contrastive_width: 8
  vocabulary: corpus
training:
  steps: 4
  stop: 1.0
  snapshots:
  - 0.1
  - 0.25
  - 1.0
  batch_size: 16
  captions_per_image: 1
  bucket_batches: 50
  augmentation:
    short_sides:
    - 480
    - 512
    - 544
    - 576
    - 608
    - 640
    - 672
    - 704
    - 736
    - 768
    - 800
    crop: 0.5
    mirror: 0.0
    shift: 0
    channel_dropout: 0.0
  mask_groundable: 0.4
  mask_other: 0.1
  weights:
    mlm: 8.0
    l1: 5.0
    giou: 4.0
    position: 1.0
    contrastive: 0.5
  no_object_weight: 0.2
  temperature: 0.07
  optimiser: muon
  rate: 0.003
  text_rate: 0.0003
  warmup: 0.03
  text_warmup: 0.01
  decay: 0.4
  drops: []
  weight_decay: 0.1
  clip: 5.0
  precision: auto
runtime:
  device: cpu
  processes: 1
  micro_batch: 64
  workers: 0
  compile: false
  log_every: 5
  validate_every: 20
  checkpoint_every: 20
experiments:
  short: 0.25
  fine_tune_steps: 4
baselines:
  language_model:
    name: FacebookAI/roberta-base
    layers: 1
    trained_layers: 1
    steps: 2
    batch_size: 16
    rate: 0.0003
  detector:
    name: blobs
    size: 64
    regions: 10
  producer: null
  localiser: null
  outside: []
few_shot:
  shots:
  - 2
  - 4
  steps_per_word: 2
  batch_size: 8
  rates:
  - 0.001
  - 0.003
  mask_rates:
  - 0.4
  seen_sample: 12
predictors:
  ratings: null
  authors: null
  min_tests: 3
naming:
  referit: null
  train_images: 150
  test_images: 400
  names: 70
  backbone:
    name: timm/resnet18.a1_in1k
    pretrained: true
    stage: 2
    normalise: false
    colour_bins: 0
  crop: 32
  vectors: null
  spacy_model: null
  ridge: 0.5
  lasso: 1.0
  folds: 2
  hypernyms:
  - animal
  - animals
  - building
  - food
  - instrument
  - tool
  - vehicle
  - vehicles
  plurals: null
fast_mapping:
  experience: 100
  shots:
  - 1
  - 2
  draws: 1
  trusts:
  - 1.5
  freedoms:
  - 2.0
  readings:
  - 0.4
  recipe_steps:
  - 2
  rehearsal_steps: 1
  synonyms: 2
