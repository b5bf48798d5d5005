"""From an event log to training data: cleaning, splits, item features and batches."""
