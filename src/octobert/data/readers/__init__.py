"""Readers of users' files: corpora, ratings and word lists."""
