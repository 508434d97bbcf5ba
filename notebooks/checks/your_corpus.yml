# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, sum(word not in shipped.words for word in results['fine-tuned']['word'].unique())
  hint: Make a set of the `word` column, and subtract the words that the model knows.
2:
  compare: >-
    [answer(table) for table in results.values()], list(scores['g_hr@1_all'])
  hint: An example counts if its `rank` is 1 and its `iou_all` is above 0.5. Return a fraction.
