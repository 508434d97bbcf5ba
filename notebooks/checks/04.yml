# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, (r := table.query("model == 'without-g-ft' and split == 'seen'").iloc[0])['acc_all'] - r['g_hr@1_all']
  hint: Read the section above again.
2:
  compare: >-
    answer, 0
  hint: Read the section above again.
