"""A reward model of memory decisions, and its uses."""
