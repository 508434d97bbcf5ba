# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer(s_curve(2.4, 9, 1, 2, 0.25), 9, 1, 2, 0.25), 2.4
  hint: Solve for the value q of the logistic function first. Its inverse is log(q / (1 - q)).
2:
  compare: >-
    answer, ages.query("model == 'octobert'").groupby('word')['age'].mean().sort_values().index[0]
  hint: The index of `learners` holds the words. You want the word with the lowest age, as a string.
