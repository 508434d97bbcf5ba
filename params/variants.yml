# The models that the paper compares. A profile's own `variants` have the same fields:
#   changes    settings of model, training, runtime or seed. "{{ … }}" is computed from the profile.
#   label      its name in tables and figures, and `colour` its colour there
#   parent     the variant whose weights it starts from; only their position heads may differ
#   one_seed   true: a study of several seeds trains it with the lowest alone
#   probed     true: its word predictions are logged at log-spaced steps, for Figure 9
# All but the language model read the same batches under the same masks, at the same rates.

octobert:                   # the full model
  label: OctoBERT
  colour: "#0072B2"
  probed: true
  changes: &whole
    training.snapshots: "{{ training.snapshots + tracked }}"

without-g:                  # no grounding losses
  label: OctoBERT w/o G
  colour: "#E69F00"
  probed: true
  changes:
    <<: *whole
    training.weights: &no-grounding {position: 0, contrastive: 0}

without-g-ft:               # without-g, then fine-tuned with all losses
  label: OctoBERT w/o G (FT)
  colour: "#E69F00"
  parent: without-g
  changes: &fine-tuning
    training:
      steps: "{{ experiments.fine_tune_steps * 2 ** (experiments.fine_tune_rounds - 1) }}"
      rounds: "{{ experiments.fine_tune_rounds }}"
      rate: "{{ experiments.fine_tune_rate or training.rate }}"
      drops: []
      snapshots: []
    runtime.validate_every: "{{ experiments.fine_tune_steps // 2 or 1 }}"

octobert-long:              # as many steps as without-g-ft has in all, under one schedule
  label: OctoBERT, equal training
  colour: "#0072B2"
  changes:
    training:
      steps: "{{ training.steps
                 + experiments.fine_tune_steps * 2 ** (experiments.fine_tune_rounds - 1) }}"
      snapshots: []

other-head:                 # a linear position head in place of a pointer, or the reverse
  label: OctoBERT, other head
  colour: "#0072B2"
  changes:
    training.snapshots: []
    model.position_head: &other "{{ 'linear' if head == 'pointer' else 'pointer' }}"

without-g-ft-other-head:    # without-g, then fine-tuned with that head
  label: OctoBERT w/o G (FT), other head
  colour: "#E69F00"
  parent: without-g
  changes: {<<: *fine-tuning, model.position_head: *other}

without-init:               # a text encoder that starts random
  label: OctoBERT w/o Init
  colour: "#009E73"
  probed: true
  changes:
    training: &short {stop: "{{ experiments.short }}", snapshots: []}
    model.text: &random-text
      pretrained: false
      frozen: false
      trained_layers: null
      layers: &depth "{{ model.text.layers if experiments.without_init_layers is none
                         else experiments.without_init_layers }}"

equal-depth:                # only as many of RoBERTa's layers as without-init has
  label: OctoBERT, equal depth
  colour: "#56B4E9"
  probed: true
  changes: {training: *short, model.text.layers: *depth}

without-init-g:             # both of those
  label: OctoBERT w/o Init, w/o G
  colour: "#009E73"
  one_seed: true
  changes: {training: *short, model.text: *random-text, training.weights: *no-grounding}

without-init-g-ft:          # without-init-g, then fine-tuned with all losses
  label: OctoBERT w/o Init, w/o G (FT)
  colour: "#009E73"
  parent: without-init-g
  one_seed: true
  changes: {<<: *fine-tuning, model.text: *random-text}

without-o:                  # no decoders: one deep cross-encoder, and MLM alone
  label: OctoBERT w/o O
  colour: "#CC79A7"
  probed: true
  changes:
    training: *short
    model.architecture: fusion
    # Wider feed-forward nets make up for the decoders' cross-attention. An attention has
    # 4 × width² weights, and a feed-forward unit has 2 × width.
    model: &one-stack
      encoder_layers: "{{ model.encoder_layers + model.object_layers + model.text_layers }}"
      feed_forward: "{{ model.feed_forward
                        + (2 * model.width * (model.object_layers + model.text_layers)
                           / (model.encoder_layers + model.object_layers + model.text_layers))
                          | round }}"

text-only:                  # without-o without the image
  label: Text-only
  colour: "#000000"
  probed: true
  changes:
    training: {<<: *short, snapshots: "{{ tracked }}"}
    model: {<<: *one-stack, architecture: text}

localiser:                  # grounding of whole captions, and no MLM
  label: Grounding model alone
  colour: "#D55E00"
  one_seed: true
  changes:
    training: {<<: *short, weights.mlm: 0, mask_groundable: 0, mask_other: 0}

detect-and-recognize:       # the VisualBERT architecture on a frozen detector's regions
  label: Detect-and-Recognize
  colour: "#56B4E9"
  one_seed: true
  changes:
    training: *short
    model: {<<: *one-stack, architecture: regions, detector: "{{ baselines.detector }}"}

language-model-ft:          # a released RoBERTa, fine-tuned on the captions
  label: Language model (FT)
  colour: "#777777"
  one_seed: true
  changes:
    model:
      architecture: language
      vocabulary: tokenizer
      text:
        name: "{{ baselines.language_model.name }}"
        layers: "{{ baselines.language_model.layers }}"
        trained_layers: "{{ baselines.language_model.trained_layers }}"
        pretrained: true
        frozen: false
        window: 0
    training:
      steps: "{{ baselines.language_model.steps * 2 ** (baselines.language_model.rounds - 1) }}"
      rounds: "{{ baselines.language_model.rounds }}"
      batch_size: "{{ baselines.language_model.batch_size }}"
      rate: "{{ baselines.language_model.rate }}"
      text_rate: "{{ baselines.language_model.rate }}"
      optimiser: adamw
      weight_decay: 0.01
      warmup: 0.1
      text_warmup: 0.1
      decay: 0.9
      drops: []
      snapshots: []
      captions_per_image: 1
