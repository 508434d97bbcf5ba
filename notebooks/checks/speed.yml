# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, 1.923
  hint: The backbone's 60% of the time shrinks to a fifth, and the other 40% stays as it is.
2:
  compare: >-
    [float(answer(torch.tensor([[4, 8], [8, 4], [6, 8], [8, 6]]), size)) for size in (2, 4)],
    [1 / 6, 3 / 8]
  hint: Pad each batch to its own largest height and width. Add up the batches' pixels before you divide.
