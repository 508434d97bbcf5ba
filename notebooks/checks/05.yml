# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer(taught), summarise(taught.assign(seed=0), ['split'])['log_g_ppl_all'].item()
  hint: Average each column first. Log PPL is minus the mean of `log_prob`; subtract the log of the mean IoU from it.
2:
  compare: >-
    answer, 0.887
  fraction: true
  hint: A gain is the drop in log G-PPL from the row with 0 shots. Divide the gain at 8 shots by the gain at 32.
