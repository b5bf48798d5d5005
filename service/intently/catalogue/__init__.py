"""The items as they are now: their fields, filters over them, and their rows in each model."""
