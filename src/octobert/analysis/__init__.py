"""What makes a word hard: its predictors, and the regressions on them."""
