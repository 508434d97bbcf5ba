"""The rivals and ablations that are not OctoBERT with other settings."""
