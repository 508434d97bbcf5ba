# A start for a corpus of your own, of about 2,000 photographs or more. See docs/corpus.md.
extends: flickr-light

gova:
  seen: {count: 30, min_images: 40}
  unseen: {count: 8, min_images: 30, pool: 12}
  tuning: {count: 3, min_images: 16, pool: 6}
  seen_tests: 20
  unseen_tests: 15
  shots: 16
  validation_images: 100
  analysis_min_images: 8

training: {steps: 1500}

experiments: {fine_tune_steps: 150}

few_shot: {shots: [8, 16]}

predictors: {min_tests: 8}

naming: {names: 60}

fast_mapping: {draws: 2}
