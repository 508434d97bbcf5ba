# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, 0.0943
  hint: Read the section above again.
2:
  compare: >-
    answer, 0
  hint: Read the section above again.
