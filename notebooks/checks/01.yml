# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    sorted(answer), [0, 2]
  hint: The paper's rule matches whole words, in any letter case. It splits at hyphens, and keeps plurals.
2:
  compare: >-
    [' '.join(image for image, _ in answer(toy_corpus, words)) for words in ({'elephant'}, {'dog', 'gray'})],
    ['3 4 5', '2 3 5']
  hint: First collect the images that have a caption with one of the words. Then pass them to `hold_out`.
3:
  compare: >-
    answer, images_per_word.cumsum().iloc[9] / images_per_word.sum()
  hint: Divide the sum of the ten largest counts by the sum of all the counts.
  fraction: true
