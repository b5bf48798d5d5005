"""Helpers that know nothing of recommendations: arrays, caches, files, logs and tasks."""
