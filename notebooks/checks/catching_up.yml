# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer(objects, tokens),
    (torch.cosine_similarity(objects[:, None], tokens[None], dim=-1) / 0.07).log_softmax(dim=-1)
  hint: Scale every vector to length 1, take dot products, and apply log_softmax over the tokens.
2:
  compare: >-
    answer, 2300 * 128 / (3000 * 64)
  hint: The number of captions in a run is its steps times its batch size. Divide theirs by ours.
