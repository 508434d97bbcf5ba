"""A study: its data, its variants and their runs, and the notebooks that were executed on it."""
