# Every switch of `paper`, at tiny sizes on generated scenes. It learns next to nothing.
extends: paper

world: {scenes: 240, captions_per_scene: 2, size: 64, seed: 0}

gova:
  seen: {count: 8, min_images: 10}
  unseen: {count: 2, min_images: 8, pool: 6}
  seen_tests: 3
  unseen_tests: 3
  shots: 2
  validation_images: 10
  analysis_min_images: 6

model:
  image: {short_side: 64, long_side: 96}
  text: {layers: 1, trained_layers: 1}   # w/o Init trains the embeddings too
  width: 32
  heads: 4
  feed_forward: 64
  encoder_layers: 1
  object_layers: 2
  text_layers: 1
  queries: 10

training:
  steps: 6
  snapshots: [0.5, 1]
  batch_size: 8
  captions_per_image: 2
  augmentation: {short_sides: [48, 64, 80]}
  drops: [3, 5]

runtime: {micro_batch: 4, workers: 1, log_every: 2}

experiments: {fine_tune_steps: 2, shorter: [0.66], warmup_check: 0.5, onset_schedule: 0.66,
              onsets: [0.5, 0.75], acquisition_steps: 3, acquisition_tests: 5}

baselines:
  language_model: {layers: 1, trained_layers: 1, steps: 2, batch_size: 8}
  detector: {size: 64, regions: 8}

few_shot: {shots: [1, 2], steps_per_word: 1, seen_sample: 6}

predictors: {min_tests: 3}

naming: {train_images: 120, names: 50, crop: 32, folds: 2, plurals: null,
         hypernyms: [animal, animals, building, food, instrument, tool, vehicle, vehicles]}

fast_mapping: {experience: 100, shots: [1, 2], draws: 1, recipe_steps: [1], rehearsal_steps: 1,
               synonyms: 2}
