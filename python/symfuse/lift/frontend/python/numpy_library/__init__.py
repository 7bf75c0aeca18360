"""NumPy's functions and methods on whole arrays, as the loops that they stand for."""
