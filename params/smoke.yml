# The smallest run that passes through all the code, for CI. It learns next to nothing.
extends: demo

world: {scenes: 400, captions_per_scene: 2, size: 64}

gova:
  seen: {count: 12, min_images: 15}
  unseen: {count: 3, min_images: 10, pool: 6}
  tuning: {count: 2, min_images: 4, pool: 4}
  seen_tests: 4
  unseen_tests: 4
  shots: 4
  validation_images: 20
  analysis_min_images: 3

model:
  image: {square: 64}
  width: 32
  feed_forward: 64

training: {steps: 40, batch_size: 16}

runtime: {jobs: 1, log_every: 5, validate_every: 20, checkpoint_every: 20}

experiments: {fine_tune_steps: 2, fine_tune_rounds: 2, onset_schedule: 0.2, shorter: [0.2],
              acquisition_steps: 5, acquisition_tests: 2}

baselines:
  language_model: {name: FacebookAI/roberta-base, layers: 1, trained_layers: 1, steps: 2}
  detector: {size: 64}

few_shot: {shots: [2, 4], steps_per_word: 2, seen_sample: 12}

predictors: {min_tests: 3}

naming: {train_images: 150, names: 70, backbone: {stage: 2}, crop: 32, folds: 2}

fast_mapping: {experience: 100, shots: [1, 2], trusts: [1.5], freedoms: [2], readings: [0.4],
               recipe_steps: [2], rehearsal_steps: 1, synonyms: 2}
