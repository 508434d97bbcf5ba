# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    [answer(as_results(a), as_results(b)), answer(octobert, octobert)],
    [(a.mean(axis=1) > b.mean(axis=1)).mean(), 0]
  hint: Group each table by word and take the means first. A tie is not a win.
  fraction: true
2:
  compare: >-
    answer,
    table.query("model == 'without-g-ft' and split == 'seen'").iloc[0][['acc_all', 'g_hr@1_all']] @ [1, -1]
  hint: Combine a condition on `iou_all` and one on `rank` with &, and take the mean.
  fraction: true
