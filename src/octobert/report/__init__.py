"""What the notebooks share: their set-up, drawings and tables."""
