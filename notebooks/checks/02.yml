# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    [float(answer(torch.tensor(matrix)))
    for matrix in ([[1.0, 2, 9], [2, 9, 9], [9, 3, 4]], [[5.0, 2], [3, 1]])], [13, 6]
  hint: After you take a pair, set its whole row and its whole column to infinity in a copy of the matrix.
2:
  compare: >-
    answer, 5.545
  hint: The loss is a sum of four terms -ln P, and the four probabilities can add up to at most 1.
