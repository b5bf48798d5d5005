"""Si et al., When Search Meets Recommendation (SIGIR 2023)."""
