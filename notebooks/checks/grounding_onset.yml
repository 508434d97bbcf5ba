# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    [answer(list(range(20, 0, -1)), window) for window in [(0, 0.25), (0.75, 1)]], [90 / 210, 15 / 210]
  fraction: true
  hint: Add up the rates of the steps for which `is_grounded(step, len(rates), window)` is true, and divide by the sum of all rates.
2:
  compare: >-
    answer, -scores.query("split == 'unseen' and to == 1")['iou_all'].diff().sum()
  fraction: true
  hint: Keep the rows whose `split` is "unseen" and whose `to` is 1, and average `iou_all` for each value of `from`.
