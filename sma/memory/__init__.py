"""The memory that users hold, and the engine that schedules its consolidation and forgetting."""
