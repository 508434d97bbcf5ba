"""Learning new words: the paper's lessons, and our own method of fitting only their output rows."""
