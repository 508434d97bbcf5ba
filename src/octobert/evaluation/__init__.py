"""Cloze tests, their controls, the predictions format and the metrics."""
