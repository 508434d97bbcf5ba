# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    [answer(scored, 1), answer(scored, 2), answer(results[name, 'seen'], 5)],
    [1 / 3, 2 / 3, ours.set_index(['model', 'split']).loc[(name, 'seen'), 'g_hr@5_all']]
  hint: An example counts if its rank is at most k and its All-IoU is above 0.5. Take the mean.
  fraction: true
2:
  compare: >-
    [answer(examples[2]['gold'], examples[2]['predicted']),
    answer(examples[2]['predicted'], examples[2]['gold'])],
    [1064 / 1336, 1064 / 1336 / 2]
  hint: Take the maximum over the gold boxes, and then the mean over the predicted boxes.
