# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, kl_bits(unigram, np.log([1 / 3] * 3))
  hint: Read the section above again.
2:
  compare: >-
    answer and round(answer), round(departure(invented))
  hint: Read the section above again.
