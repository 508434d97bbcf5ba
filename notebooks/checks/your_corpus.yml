# What `check` compares for each exercise. Reading this gives the answers away.
1:
  compare: >-
    answer, sum((word not in shipped.words for word in outcomes['fine-tuned']['word'].unique()))
  hint: Read the section above again.
2:
  compare: >-
    answer, table.set_index('model').loc['fine-tuned', 'hr@1']
  hint: Read the section above again.
