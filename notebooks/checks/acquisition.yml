# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, 100
  hint: Read the section above again.
2:
  compare: >-
    answer, ages.query("model == 'octobert'").groupby('word')['age'].mean().sort_values().index[0]
  hint: Read the section above again.
