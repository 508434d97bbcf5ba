# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, (ious[guesses == labels] > 0.5).sum().item() / len(labels)
  hint: Combine the two conditions with `&` for each example, and then take the mean over all examples.
  fraction: true
2:
  compare: >-
    sorted(answer), ['position_head', 'project_objects', 'project_tokens']
  hint: Clear the gradients, call `backward` on those three losses, and see whose `.grad` is still None.
