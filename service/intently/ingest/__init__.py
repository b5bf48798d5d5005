"""Reading the event and item files that users bring."""
