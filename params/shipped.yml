# The shipped model: the best OctoBERT that we could train on a CPU. See docs/departures.md.
extends: flickr-cpu

seeds: []

model:
  backbone: {earlier_layer: 7}
  image: {square: 224}
  stack: 1
  width: 192
  feed_forward: 384
  proposal_layers: 2
  encoder_layers: 2
  object_layers: 1
  queries: 10
  absence: true
  min_presence: 0.22
  box_rule: voted

training:
  steps: 2500
  batch_size: 128
  captions_per_image: 8     # all of an image's captions and bare phrases share its proposals
  augmentation: {shift: 0}
  weights: {mlm: 10, proposals: 3, presence: 8}
  rate: 4.0e-3
  weight_decay: 0.3
