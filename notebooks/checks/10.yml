# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    [answer([1.0, 1.5, 2.0]), answer([0, 1, 2, 5])], [[0.2579, 2.7421], [-1.4374, 5.4374]]
  hint: >-
    Use Student's t with one degree of freedom fewer than the seeds, and the sample standard
    deviation (ddof=1).
2:
  compare: answer, "not reproduced"
  hint: Compute the interval first. Does it include 0? Does it include the paper's effect?
