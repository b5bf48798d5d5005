"""Xie et al., Decoupled Side Information Fusion for Sequential Recommendation (SIGIR 2022)."""
