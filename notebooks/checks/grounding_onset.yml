# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, 25
  hint: Read the section above again.
2:
  compare: >-
    answer, numbers.query("split == 'seen' and to == 1")['iou_all'].diff().sum()
  hint: Read the section above again.
