# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, (overlaps[guesses == labels] > 0.5).sum().item() / len(labels)
  hint: Read the section above again.
2:
  compare: >-
    answer, ['object_side', 'position', 'token_side']
  hint: Read the section above again.
