# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, [0, 2]
  hint: Read the section above again.
2:
  compare: >-
    answer, images.cumsum().iloc[9] / images.sum()
  hint: Read the section above again.
