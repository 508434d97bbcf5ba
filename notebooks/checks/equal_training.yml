# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, sum(cycle(length).sum() for length, _ in runs['w/o G (FT)']) / cycle(5400).sum()
  hint: Each entry of `runs` lists the lengths of a run's cycles. Add up `cycle(length).sum()` over them.
2:
  compare: >-
    answer, np.log(0.50 / 0.35)
  hint: Log G-PPL is log PPL minus the natural logarithm of the mean IoU, and the two log PPLs are equal.
