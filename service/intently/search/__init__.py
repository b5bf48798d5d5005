"""Matching text: tokenising, the inverted index, and spelling correction."""
