# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, 8
  hint: Read the section above again.
2:
  compare: >-
    answer, 5.545
  hint: Read the section above again.
