"""Corpora, the GOVA splits, and the batches that a model reads."""
