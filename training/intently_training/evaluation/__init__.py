"""Offline evaluation: metrics, baselines, early stopping, the gate and the report."""
