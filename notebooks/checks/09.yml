# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, 0.0943
  hint: Every old word's probability is multiplied by one minus the new words' total. Log perplexity is minus the natural log of the probability.
2:
  # The expected vector is what scikit-learn's Ridge(alpha=1) predicts for these arrays.
  compare: >-
    answer(np.array([[1., 0], [0, 1], [1, 1], [2, 0]]), np.array([[1., 2, 0], [0, 1, 3], [2, 2, 1], [3, 0, 1]]), np.array([2., 1])),
    [2.5, 1.0, 1.0]
  hint: Subtract the mean input embedding from the new word's too, and add the mean output embedding back at the end.
