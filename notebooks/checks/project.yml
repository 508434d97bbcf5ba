# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, results.query("condition == 'no word'")['boxes'].map(lambda b: sum(json.loads(b)[0][::2]) < 440).mean()
  hint: Read the section above again.
2:
  compare: >-
    answer, 1728
  hint: Read the section above again.
