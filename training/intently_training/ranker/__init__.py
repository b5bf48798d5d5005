"""The second stage: a small network that re-scores the retriever's candidates."""
