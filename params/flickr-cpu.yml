# Real results without a GPU, on any large enough subset of Flickr30K Entities.
extends: flickr-light

seeds: [0, 1, 2]

model:
  text: {layers: 12, window: 0}   # frozen, so their states are cached
  heads: 4
  box_rule: suppressed

training:
  steps: 3000
  mask_patterns: 2
  mask_groundable: 0.5            # each groundable word is hidden in one pattern

# docs/protocol.md gives the reasons for these.
experiments:
  short: 1
  fine_tune_steps: 300
  fine_tune_rounds: 4
  without_init_layers: 1
  first_steps: 0.1
  shorter: [0.1, 0.3333]
  onset_schedule: 0.3333

baselines:
  language_model: {rounds: 4}
  producer: [FacebookAI/roberta-base, HuggingFaceTB/SmolVLM-256M-Instruct]
  localiser: google/owlvit-base-patch32

few_shot: {one_class_steps: [25, 50, 100, 200]}
