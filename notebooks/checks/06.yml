# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    (float(answer(logits.detach().log_softmax(dim=-1).mean(dim=0))),
    kl_from_unigram(logits.softmax(dim=-1)).mean().item())
  hint: Write log(u / p) as log u minus log p, and divide by ln 2 to turn nats into bits.
2:
  compare: >-
    round(answer), round(rising_step(invented))
  hint: Find how far 1.5 bits lies between the last two values. Then go that far in log10 of the step.
