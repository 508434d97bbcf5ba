# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, ours.set_index(['model', 'split']).loc[(name, 'seen'), 'g_hr@5_all']
  hint: Read the section above again.
2:
  compare: >-
    answer, words.query("split == 'seen'").set_index('word')['iou_all'].idxmin()
  hint: Read the section above again.
