# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer(full), np.unique(full['word'], return_counts=True)[1].max() / len(full)
  fraction: true
  hint: The best constant choice is the word with the most test examples. What fraction of the rows have that word?
2:
  compare: >-
    answer, 0.5233
  fraction: true
  hint: Adding 7 to a logit multiplies the odds, p / (1 - p), by exp(7). Then turn the odds back into a probability.
