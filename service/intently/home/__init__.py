"""A home: the folder that holds the archive of events and items, and the models."""
