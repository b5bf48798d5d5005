"""The one model. B is batch, L history length, D width, K intents, N items."""
