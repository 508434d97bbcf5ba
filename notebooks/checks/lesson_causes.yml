# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, np.unique(lesson['word'], return_counts=True)[1].max() / len(lesson)
  hint: Read the section above again.
2:
  compare: >-
    answer and 100 * answer, 1.4626
  hint: Read the section above again.
