# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, outcome.corr(invented['bystander']) * outcome.std()
  hint: Read the section above again.
2:
  compare: >-
    answer, 1
  hint: Read the section above again.
