"""What the frozen encoders compute, kept on disk for all variants, seeds and lessons."""
