# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, 1.923
  hint: Read the section above again.
2:
  compare: >-
    answer and answer * results['matmul_gflops'], results['tuned_gflops']
  hint: Read the section above again.
