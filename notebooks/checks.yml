# What `check` compares for each exercise: the reader's answer, and the right one. Both are Python,
# with the notebook's own names. Reading this gives the answers away.
"00.1": >-
  answer and [PROTOCOLS[name](gold, answer) for name in ('all', 'any')], [1, 0]
"00.2": >-
  answer, log_g_ppl(0.6931, 0.25)
"01.1": >-
  answer, [0, 2]
"01.2": >-
  answer, images.cumsum().iloc[9] / images.sum()
"02.1": >-
  answer, 8
"02.2": >-
  answer, 5.545
"03.1": >-
  answer, ours.set_index(['model', 'split']).loc[(name, 'seen'), 'g_hr@5_all']
"03.2": >-
  answer, words.query("split == 'seen'").set_index('word')['iou_all'].idxmin()
"04.1": >-
  answer, (r := table.query("model == 'without-g-ft' and split == 'seen'").iloc[0])['acc_all'] - r['g_hr@1_all']
"04.2": >-
  answer, 0
"catching_up.1": >-
  answer, grown.iloc[3] / 100 - grown.iloc[1] / 100
"catching_up.2": >-
  answer, 1.533
"05.1": >-
  answer, numbers.loc[(study.profile.name, 'octobert', few, 'unseen'), 'log_g_ppl_all']
"05.2": >-
  answer, 0.887
"06.1": >-
  answer, kl_bits(unigram, np.log([1 / 3] * 3))
"06.2": >-
  answer and round(answer), round(departure(invented))
"07.1": >-
  answer, outcome.corr(invented['bystander']) * outcome.std()
"07.2": >-
  answer, 1
"08.1": >-
  answer, gold_rank(invented, np.array([[False, False, True], [False, True, True]]))
"08.2": >-
  answer, np.mean(np.min([named[model]['rank'] for model in THREE], axis=0) == 1)
"09.1": >-
  answer, 0.0943
"09.2": >-
  answer, 0
"10.1": >-
  answer, 'holds'
"10.2": >-
  answer, 'inconclusive'
"acquisition.1": >-
  answer, 100
"acquisition.2": >-
  answer, ages.query("model == 'octobert'").groupby('word')['age'].mean().sort_values().index[0]
"grounding_onset.1": >-
  answer, 25
"grounding_onset.2": >-
  answer, numbers.query("split == 'seen' and to == 1")['iou_all'].diff().sum()
"lesson_causes.1": >-
  answer, np.unique(lesson['word'], return_counts=True)[1].max() / len(lesson)
"lesson_causes.2": >-
  answer and 100 * answer, 1.4626
"from_scratch.1": >-
  answer, (overlaps[guesses == labels] > 0.5).sum().item() / len(labels)
"from_scratch.2": >-
  answer, ['object_side', 'position', 'token_side']
"speed.1": >-
  answer, 1.923
"speed.2": >-
  answer and answer * results['matmul_gflops'], results['tuned_gflops']
"your_corpus.1": >-
  answer, sum((word not in shipped.words for word in outcomes['fine-tuned']['word'].unique()))
"your_corpus.2": >-
  answer, table.set_index('model').loc['fine-tuned', 'hr@1']
"project.1": >-
  answer, results.query("condition == 'no word'")['boxes'].map(lambda b: sum(json.loads(b)[0][::2]) < 440).mean()
"project.2": >-
  answer, 1728
