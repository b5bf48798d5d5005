"""Hou et al., Towards Universal Sequence Representation Learning for Recommender Systems
(KDD 2022)."""
