"""The episodic bank: single events, learned at once and kept compressed."""
