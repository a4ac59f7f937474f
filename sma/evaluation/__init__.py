"""Running learners on streams, and measuring them."""
