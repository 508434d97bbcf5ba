# Every measurement of the study. `record` and `reproduce --plan` work from this list.
#
#   function    its function, which is in `octobert.experiments` unless a notebook is named
#   notebook    the notebook that defines the function
#   definition  the hash of the cell that defines it. Only that version of the cell is reused from
#               the cache, and only that version stands for the precomputed results.
#   models      the variants that it measures. `corpus` is for facts about the data, `namers` for
#               the object-naming models, `released` for models from the hub, and `shipped` for the
#               model that comes with the package.
#   when        it is measured only if this is true
#   reads       the settings that it uses, besides those of the data and of its model
#   one_seed    true: it is measured under the lowest seed alone
#   needs       for some of its models, another variant that must be trained too
#   own_runs    true: it trains runs of its own, and does not use its model's usual run
#   runs        the function of `octobert.experiments` that lists the further runs which it trains
#
# "{{ … }}" is computed from the profile, as in variants.yml.

tests:
  function: list_test_examples
  models: [corpus]

splits:
  function: count_splits
  models: [corpus]
  reads: model.text.name

curves:
  function: training_curve
  models:
    - [octobert, without-g, without-g-ft, language-model-ft, without-init, without-o, text-only]
    - &equal-depth "{{ [] if experiments.without_init_layers in (none, model.text.layers)
                       else ['equal-depth'] }}"
    - &own-variants "{{ variants | list }}"

answers:
  function: evaluate_variant
  models:
    - "{{ ['checkpoint'] if checkpoint else [] }}"
    - [octobert, without-g, without-g-ft, language-model-ft, without-o, localiser]
    - [detect-and-recognize, other-head, without-g-ft-other-head, without-init, text-only]
    - [without-init-g-ft]
    - *equal-depth
    - *own-variants
  reads: experiments.short checkpoint
  needs: {localiser: without-o}
  runs: early_runs

sizes:
  function: count_size
  models:
    - [octobert, without-g, without-g-ft, language-model-ft, without-o, localiser]
    - [detect-and-recognize, without-init, text-only]
    - *equal-depth

shorter:
  function: train_shorter
  notebook: "04"
  definition: "aaf62f9e2f6a"
  models: [octobert]
  reads: experiments.shorter
  own_runs: true
  runs: shorter_runs

snapshots:
  function: evaluate_snapshots
  notebook: "04"
  definition: "8670b707b1cc"
  models: [octobert, without-g-ft]
  reads: training.snapshots
  runs: snapshot_runs

rounds:
  function: evaluate_cycles
  models: [without-g-ft, without-g-ft-other-head]
  when: "{{ experiments.fine_tune_rounds > 1 }}"
  own_runs: true

released:
  function: evaluate_released_models
  models: [released]
  when: "{{ baselines.producer or baselines.localiser }}"
  reads: baselines.producer baselines.localiser model training experiments.short
  one_seed: true
  own_runs: true

brief:
  function: fine_tune_briefly
  notebook: catching_up
  definition: "48bdb506f0c3"
  models: [without-g-ft, without-g-ft-other-head]
  reads: experiments.fine_tune_shares
  own_runs: true
  runs: brief_fine_tuning_runs

read_out:
  function: probe_grounding
  notebook: catching_up
  definition: "f936517eb4e4"
  models: [without-g]
  reads: experiments.fine_tune_steps experiments.fine_tune_rate

lesson_tuning:
  function: search_learning_rates
  models: &few-shot-models [octobert, without-g-ft]
  reads: &few-shot-settings >-
    few_shot.shots few_shot.steps_per_word few_shot.batch_size few_shot.rates few_shot.mask_rates
    few_shot.seen_sample seeds
  one_seed: true

one_class_tuning:
  function: search_one_class_steps
  models: *few-shot-models
  reads: few_shot seeds
  one_seed: true

multi_class:
  function: multi_class_learning
  models: *few-shot-models
  reads: *few-shot-settings

causes:
  function: few_shot_controls
  models: *few-shot-models
  reads: >-
    few_shot.shots few_shot.steps_per_word few_shot.batch_size few_shot.rates few_shot.mask_rates
    few_shot.seen_sample fast_mapping baselines.language_model.name baselines.language_model.layers
    seeds

equal_training:
  function: evaluate_longer_training
  models: [octobert-long]
  reads: *few-shot-settings

brief_few_shot:
  function: teach_earlier_baselines
  models: [without-g-ft]
  reads: >-
    few_shot.shots few_shot.steps_per_word few_shot.batch_size few_shot.rates few_shot.mask_rates
    few_shot.seen_sample experiments.fine_tune_shares seeds
  own_runs: true

one_class:
  function: one_class_learning
  notebook: "05"
  definition: "6d9d1068b61d"
  models: *few-shot-models
  reads: few_shot seeds
  one_seed: true

first_steps:
  function: train_first_steps
  notebook: "06"
  definition: "8585a2d47955"
  models: [octobert, without-init, without-g, without-o, text-only, *equal-depth]
  when: "{{ experiments.first_steps }}"
  reads: experiments.first_steps
  own_runs: true
  runs: first_steps_runs

no_warmup:
  function: train_without_warmup
  notebook: "06"
  definition: "8585a2d47955"
  models: [octobert, without-o]
  reads: experiments.warmup_check
  own_runs: true
  runs: no_warmup_runs

predictors:
  function: count_predictors
  notebook: "07"
  definition: "8a6fc86faae3"
  models: [corpus]

names:
  function: list_names
  models: [namers]
  reads: naming model.text.name
  one_seed: true

naming:
  function: name_with_familiar_words
  notebook: "08"
  definition: "4bf8e26d3fa9"
  models: [namers]
  reads: naming model.text.name
  one_seed: true

zero_shot:
  function: name_with_new_words
  notebook: "08"
  definition: "490ae5cd6dd8"
  models: [namers]
  reads: naming model.text.name
  one_seed: true

fast_mapping_tuning:
  function: search_fast_mapping
  models: [octobert]
  reads: &fast-mapping-settings >-
    few_shot.shots few_shot.steps_per_word few_shot.batch_size few_shot.rates few_shot.mask_rates
    few_shot.seen_sample fast_mapping baselines.language_model.name baselines.language_model.layers
  one_seed: true

fast_mapping:
  function: compare_learners
  notebook: "09"
  definition: "545fe1f2ce06"
  models: [octobert]
  reads: *fast-mapping-settings
  one_seed: true

invented_words:
  function: teach_synonyms
  notebook: "09"
  definition: "142d300c0cec"
  models: [octobert]
  reads: *fast-mapping-settings
  one_seed: true

comprehension:
  function: find_taught_words
  notebook: "09"
  definition: "4932f78a0f60"
  models: [shipped]
  when: "{{ not world }}"
  one_seed: true

acquisition:
  function: track_words
  notebook: acquisition
  definition: "1866805a51e6"
  models: [text-only, without-g, octobert]
  reads: experiments.short experiments.acquisition_steps experiments.acquisition_tests

tracked_words:
  function: describe_words
  notebook: acquisition
  definition: "bbc0767863d4"
  models: [corpus]
  reads: experiments.acquisition_tests model.vocabulary model.text.name

onset:
  function: vary_onset
  notebook: grounding_onset
  definition: "11b489a1a5c1"
  models: [octobert]
  reads: experiments.onset_schedule experiments.onsets
  own_runs: true
  runs: onset_runs
