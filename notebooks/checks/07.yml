# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, -len(toy) * np.log(1 - toy['length'].corr(toy['difficulty']) ** 2)
  hint: The reduced model now has no predictor at all. Its formula is "difficulty ~ 1".
2:
  compare: >-
    answer(np.array([0.04, 0.7, 0.01, 0.035, 0.6])), [0.14, 1, 0.05, 0.14, 1]
  hint: Use np.argsort for the order, and np.maximum.accumulate so that the results never fall.
