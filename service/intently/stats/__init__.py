"""What is counted from events, apart from any model."""
