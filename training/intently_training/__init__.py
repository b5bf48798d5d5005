"""Trains intently's models. Needs the `train` extra."""

import os

# By default OpenMP's idle threads spin for milliseconds. Beside another busy process, such as the
# server, that made training twenty times slower. It is read once, when torch is imported.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
