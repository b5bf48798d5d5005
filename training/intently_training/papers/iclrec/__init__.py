"""Chen et al., Intent Contrastive Learning for Sequential Recommendation (WWW 2022)."""
