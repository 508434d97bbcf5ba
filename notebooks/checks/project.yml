# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, pd.crosstab(results['condition'], results['side'] == 'left', normalize='index').loc['no word', True]
  hint: Select the rows of `results` whose `condition` is "no word", and look at their `side`.
  fraction: true
2:
  compare: >-
    answer, 1728
  hint: First count the displays. Each display then has one trial for each novel word and each control.
