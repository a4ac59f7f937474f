"""Forgetting: episodes fade, and then vanish, in order of importance."""
