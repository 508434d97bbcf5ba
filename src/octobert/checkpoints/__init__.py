"""Building, saving and loading a model of any architecture, the authors' included."""
