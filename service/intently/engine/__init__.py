"""History in, ranked items out. Knows neither HTTP nor Redis."""
