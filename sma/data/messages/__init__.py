"""Reading chat messages: as APIs shape them, and from files."""
