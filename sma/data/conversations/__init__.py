"""Conversations with questions about them, as histories."""
