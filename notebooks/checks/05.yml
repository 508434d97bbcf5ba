# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, numbers.loc[(study.profile.name, 'octobert', few, 'unseen'), 'log_g_ppl_all']
  hint: Read the section above again.
2:
  compare: >-
    answer, 0.887
  hint: Read the section above again.
