"""Public data sets, read into arrays."""
