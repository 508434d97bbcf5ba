# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer and [PROTOCOLS[name](gold, answer) for name in ('all', 'any')], [1, 0]
  hint: Read the section above again.
2:
  compare: >-
    answer, log_g_ppl(0.6931, 0.25)
  hint: Read the section above again.
