"""Sequences, splits and batches, and the generated shop."""
