"""The layout of the tables and figures of each chapter."""
