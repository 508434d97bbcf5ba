"""A companion to World-to-Words: the GOVA task, the OctoBERT model and their metrics."""

import warnings

# In a notebook, importing transformers asks for widgets. Our progress bars are plain text.
warnings.filterwarnings("ignore", "IProgress not found")
