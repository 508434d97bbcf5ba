"""The baselines and ablations that are not OctoBERT with other settings."""
