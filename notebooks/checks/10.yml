# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, 'holds'
  hint: Read the section above again.
2:
  compare: >-
    answer, 'inconclusive'
  hint: Read the section above again.
