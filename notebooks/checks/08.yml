# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    (answer([np.array([[0.6, 0.2, 0.1], [0.1, 0.4, 0.6]]), np.array([[1.0, 2, 8], [9, 0.5, 1]])], 2),
    [[0.75, 0.45, 0.8], [0.9, 0.4, 0.7]])
  hint: Find the k-th highest score of each row with np.sort, and divide only after zeroing the rest.
2:
  compare: >-
    answer, np.mean(np.min([standard[model]['rank'] for model in THREE], axis=0) == 1)
  hint: Stack the three models' hit@1 columns, and apply np.any across the models.
  fraction: true
