"""The generated world, which needs no download."""
