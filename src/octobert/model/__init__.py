"""OctoBERT (section 3.1), one file per block of the architecture."""
