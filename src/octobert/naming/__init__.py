"""Object naming with linear models (Zarrieß and Schlangen, 2017)."""
