# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, gold_rank(invented, np.array([[False, False, True], [False, True, True]]))
  hint: Read the section above again.
2:
  compare: >-
    answer, np.mean(np.min([named[model]['rank'] for model in THREE], axis=0) == 1)
  hint: Read the section above again.
