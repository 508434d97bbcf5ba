# The paper's sizes and settings (Appendix C). It needs GPUs and all of Flickr30K Entities.
# The other profiles extend this one, so it is also the reference for every setting.

seed: 0                     # weights, data order, masks and dropout; the splits have their own
seeds: []                   # several: `reproduce` runs each, and tables give their means
variants: {}                # more rows of Table 1, written as those of variants.yml are
plugins: []                 # Python files to run first, which may register model classes
world: null                 # null reads --data; demo.yml shows the generated world's settings
checkpoint: null            # a model to test in place of training one: a path or a hub name

gova:
  # A word list is a list, or a rule {count, min_images, pool}: draw `count` words from the `pool`
  # rarest (default: all) of those that can be tested on at least `min_images` images.
  seen: [baby, ball, beach, bench, bike, black, blond, blue, boy, brown, building, car, child,
         dark, dog, dress, face, female, field, floor, food, girl, glasses, grass, gray, green,
         guitar, guy, hair, hand, hat, head, horse, jacket, jeans, lady, large, little, long, man,
         orange, pants, person, player, red, shirt, sidewalk, sign, small, snow, street, striped,
         table, top, wall, water, white, woman, yellow, young]
  unseen: [aged, bamboo, barefoot, brush, button, cafe, cheese, circular, classroom, crosswalk,
           diverse, doctor, donkey, elephant, fluffy, foreign, gym, heart, newborn, pan, pizza,
           product, security, sink, star, steep, stove, student, teacher, telephone, warm]
  tuning: null              # more held-out words, on which few-shot settings are chosen
  seen_tests: 80            # per word, where the data allows; also for validation and analysis
  unseen_tests: 50
  shots: 32                 # few-shot examples per unseen word
  strict: false             # true: plurals are held out too, and no test image is trained on
  max_moved: 0.1            # the largest fraction of train images that tests may draw on
  validation_images: 500    # taken out of train
  analysis_min_images: 20   # a word joins the analysis split with tests on this many images
  seed: 0

model:
  architecture: octobert    # the variants set this and the next; see docs/experiments.md
  detector: null
  backbone:
    name: timm/resnet50.a1_in1k  # timm/NAME, or an image model of transformers; always frozen
    pretrained: true
    stage: -1               # which of a timm model's feature maps; -1 is the last
    normalise: false        # standardise each feature vector
    colour_bins: 0          # append an RGB histogram with this many bins per channel
    earlier_layer: null     # a number: append the features of that layer of a vision transformer
    imagenet_statistics: false  # standardise pixels as ImageNet's, whatever the model's own are
  image:
    square: null            # a size in pixels: see every image as that square, and cache features
    short_side: 800         # otherwise, the size of test images
    long_side: 1333
  text:
    name: FacebookAI/roberta-base
    pretrained: true
    layers: 12              # keep the first layers; 0 keeps the embeddings alone
    frozen: false
    trained_layers: null    # a number: freeze all but that many last layers
    window: 0               # mix in this many neighbouring tokens on each side
  stack: 1                  # this many features squared make one image patch
  width: 512
  heads: 8
  feed_forward: 2048
  encoder_layers: 4
  object_layers: 4
  text_layers: 4
  queries: 50
  dropout: 0.1
  pre_norm: false
  anchored: false           # queries refine a box, and attend around it
  position_head: null       # linear, the paper's, with an output for each position; or pointer, a
                            # dot product with each token. null is a pointer if anchored.
  text_reads: last          # the object-decoder layer that feeds the text decoder: first or last
  positions: 256            # a caption may have one token fewer, <s> and </s> included
  contrastive_width: 64
  vocabulary: tokenizer     # or corpus: the tokens of the training captions and the word lists
  box_rule: paper           # or suppressed: the best boxes, after non-maximum suppression;
                            # or merged: each of those averaged with the boxes that overlap it;
                            # or voted: the box that the proposals agree on
  proposal_layers: 0        # above 0: that many layers on the image alone, after which each patch
                            # proposes boxes, and anchored queries start from the best of them
  fine_grid: false          # tokens and anchored queries pick single features, and read them
  absence: false            # it judges if an object is present, and also trains with no picture
  min_presence: 0.4         # with absence: a phrase less probably present than this gets no box

training:
  steps: 150000
  stop: 1                   # stop after this fraction of the steps, leaving the rates as they are
  rounds: 1                 # more: the steps are that many schedules in a row, each as long as all
                            # before it, until two gain nothing on validation. The best is kept.
  grounded: [0, 1]          # the fractions of the steps between which the grounding losses are on
  snapshots: [0.0666667, 0.333333, 0.666667]  # keep the model at these fractions, for Table 3
  batch_size: 128           # captions per step, over all processes
  captions_per_image: 5     # up to this many share one view of an image; the authors' is 1
  bucket_batches: 16        # sort this many batches by image shape and length; the authors' is 0
  augmentation:
    # Without model.image.square, on pixels:
    short_sides: [480, 512, 544, 576, 608, 640, 672, 704, 736, 768, 800]
    crop: 0.5               # the chance of a crop, which keeps every box
    # With it, on the cached grid of features:
    mirror: 0               # the chance of a flip; never if the caption says left or right
    shift: 0                # by up to this many features
    channel_dropout: 0
  mask_groundable: 0.4      # tokens of phrases that have a box
  mask_other: 0.1
  mask_patterns: null       # a number: each caption has that many fixed masks, of whole words, so
                            # that a frozen RoBERTa's states can be cached
  no_picture: 0.05          # with model.absence: the fraction of captions shown no image,
  bare_phrases: 0.2         # and how many phrases alone join each caption
  # The last three are the losses of model.fine_grid, model.proposal_layers and model.absence.
  weights: {mlm: 32, l1: 5, giou: 2, position: 1, contrastive: 1,
            cover: 1, proposals: 2, presence: 2}
  no_object_weight: 0.1
  temperature: 0.07
  optimiser: adamw          # or muon, for the weights of the hidden linear layers
  rate: 1.0e-4
  warmup: 0                 # the fraction of the steps over which the rate rises from 0
  decay: 0                  # the fraction over which it falls to 0 at the end
  drops: [40000, 80000, 119000]  # steps at which it falls tenfold
  text_rate: 1.0e-5         # RoBERTa's; after its warm-up it falls linearly to 0
  text_warmup: 0.01
  weight_decay: 1.0e-4
  clip: 5                   # the largest gradient norm
  precision: auto           # bfloat16 where the hardware has it; else float16 (GPU) or float32 (CPU)

runtime:                    # a run resumes across changes to these
  device: auto              # or cpu, cuda
  processes: auto           # on this machine; auto is one per GPU, which is also the most
  jobs: 1                   # on a CPU, how many models `reproduce` trains and tests side by side
  micro_batch: 16           # captions per forward pass; gradients accumulate up to the batch
  workers: 4                # processes that read images ahead, per trainer
  compile: false            # torch.compile the transformer layers
  log_every: 50             # steps
  validate_every: 5000
  checkpoint_every: 1000
  reuse_old: false          # true: carry on from runs and results that other code made
  wait_for_others: false    # `record` sets this, to wait for a run that another process trains,
  measure_only: []          # and this, to stop a notebook after some [experiment, model, seed]

experiments:
  short: 1                  # the fraction of the steps that ablations and stand-in baselines take
  fine_tune_steps: 2300     # of the models without grounding: two epochs
  fine_tune_rounds: 1       # at most, as in training.rounds; the first has fine_tune_steps
  fine_tune_rate: null      # null is training.rate
  fine_tune_shares: [0.015, 0.05]  # brief fine-tunings, as fractions of training.steps. The
                            # claims are judged at the first, which is the authors'.
  without_init_layers: null # how many random text layers w/o Init has; null is model.text.layers
  shorter: [0.1]            # fractions of the steps, each trained as a whole schedule
  first_steps: null         # a fraction: Figure 9 shows that much, from runs of its own
  warmup_check: 0.1         # the fraction that is trained again with no warm-up, for Figure 9
  onset_schedule: 0.1       # the fraction that the runs of `grounding_onset` take
  onsets: [0.25, 0.5, 0.75, 0.9]  # where in that schedule grounding starts, besides at 0
  acquisition_steps: 10     # log-spaced snapshots at which single words are tested
  acquisition_tests: 10     # of each word

baselines:
  # Any RoBERTa. `layers` keeps its first layers, and `trained_layers` is as in model.text.
  language_model: {name: FacebookAI/roberta-base, layers: 12, trained_layers: null,
                   steps: 10000, rounds: 1, batch_size: 128, rate: 2.0e-5}
  # A DETR of transformers, or `blobs` for generated scenes. It sees squares of `size` pixels.
  detector: {name: facebook/detr-resnet-50, size: 800, regions: 36}
  producer: null            # a released model that names the word, such as dandelin/vilt-b32-mlm, or a list
  localiser: null           # a released zero-shot detector, such as IDEA-Research/grounding-dino-tiny
  outside: []               # answers of other models: each is a row, named after its file

few_shot:
  shots: [8, 16, 24, 32]    # per word
  steps_per_word: 50
  one_class_steps: null     # lengths of a one-class run, chosen on gova.tuning; null is the above
  batch_size: 8
  rates: [1.0e-4]           # with several rates or mask rates, each model takes the pair that does
  mask_rates: [0.4]         # best on gova.tuning. The text rate keeps its ratio to the main one.
  seen_sample: 600          # seen tests after each one-class run

predictors:
  ratings: null             # an MRC file (mrc2.dct or CSV), or the Glasgow norms. With null,
                            # Flickr30K's words have the Glasgow ratings in params/norms.
  mrc: null                 # an MRC file, for a second fit: figure_7_mrc
  wordbank: null            # Wordbank's production table, in place of the rows in params/norms
  concreteness: null        # Brysbaert's ratings, in place of Glasgow's, for `acquisition`
  adult_ages: null          # Kuperman's ratings of the age at which a word was learned
  authors: null             # the authors' per-word results, to run the regression on their models
  min_tests: 10             # of a word in the regression

naming:                     # the second paper
  referit: null             # a ReferIt folder; null names the regions of the profile's own corpus
  train_images: null        # a number: use a seeded sample of that many
  test_images: null
  names: 159                # a list, or a number: that many of the commonest nouns
  backbone: {name: timm/resnet50.a1_in1k, pretrained: true, stage: -1, normalise: false,
             colour_bins: 0}
  crop: 224                 # a region is seen as a square of this many pixels
  vectors: null             # a word2vec, GloVe or Baroni file
  spacy_model: null         # or a model such as en_core_web_lg; with neither, model.text's embeddings
  ridge: 0.5                # α of TRANSFER and SIM-WAP
  lasso: 1                  # 1 / C of WAC
  folds: 10                 # of the random zero-shot split
  # Appendix A. Words that are not among the names are passed over, and reported.
  hypernyms: [animal, animals, plant, plants, vehicle, person, persons, food, thing, object, area,
              things, thingy, toy, anyone, clothes, dish, building, land, structure, item, water]
  # Pairs of [trained, held out]. null finds the names' pairs, and draws which form is held out.
  plurals: [[animals, animal], [plants, plant], [cars, car], [people, person],
            [buildings, building], [trees, tree], [man, men], [kid, kids], [guy, guys],
            [girl, girls], [boy, boys], [flower, flowers], [bird, birds], [hill, hills],
            [orange, oranges], [cloud, clouds], [curtain, curtains], [window, windows],
            [shrub, shrubs], [apple, apples], [light, lights], [house, houses], [glass, glasses],
            [bottle, bottles], [dude, dudes], [leg, legs], [book, books], [wall, walls],
            [bananas, banana], [carrots, carrot], [pillows, pillow], [bushes, bush],
            [mountains, mountain], [bags, bag]]

fast_mapping:               # our extension, in notebook 09
  experience: 6000          # hidden states of old words that the model keeps for `learn`, at most
  shots: [1, 2, 4, 8]
  draws: 3                  # of different shots
  trusts: [1, 1.5]          # candidates, chosen on gova.tuning; without those words, the middle one
  freedoms: [1, 1.4, 2]
  readings: [0.25, 0.4, 0.6]  # the prior is baselines.language_model, as released
  recipe_steps: [50]        # per word, candidates for the paper's fine-tuning
  rehearsal_steps: 50       # per word, for fine-tuning with rehearsal
  synonyms: 60              # seen words that get an invented synonym, at most
