# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    [answer((0, 0, 4, 4), box) for box in [(0, 0, 4, 4), (2, 0, 6, 4), (1, 1, 3, 2), (5, 6, 7, 9)]],
    [1, 1 / 3, 1 / 8, 0]
  hint: >-
    The intersection runs from the larger left edge to the smaller right edge. If the boxes do not
    touch, its width or height is negative and must count as 0.
2:
  compare: >-
    [PROTOCOLS[name](gold, answer) for name in ('all', 'any')], [1, 0]
  hint: All-IoU sees only the smallest box around your boxes. Two points are enough to fix that box.
3:
  compare: >-
    answer, 2.0794
  hint: Use natural logarithms. The log PPL is -ln(1/2), and the boxes add -ln(1/4).
