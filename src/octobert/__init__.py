"""A companion to World-to-Words: the GOVA task, the OctoBERT model and their metrics."""
