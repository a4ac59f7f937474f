"""State as named arrays: what the budget counts, and exactly what is saved."""
