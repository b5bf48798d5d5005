"""A trained model as plain data: its manifest, its vocabulary, and its files."""
