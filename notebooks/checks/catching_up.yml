# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, grown.iloc[3] / 100 - grown.iloc[1] / 100
  hint: Read the section above again.
2:
  compare: >-
    answer, 1.533
  hint: Read the section above again.
