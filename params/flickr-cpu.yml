# Real results without a GPU, on any large enough subset of Flickr30K Entities.
extends: flickr-light

model:
  text: {layers: 12, window: 0}   # frozen, so their states are cached
  heads: 4
  box_rule: suppressed

training:
  steps: 3000
  mask_patterns: 2
  mask_groundable: 0.5            # each groundable word is hidden in one pattern

experiments: {short: 1, fine_tune_steps: 300, without_init_layers: 1}
