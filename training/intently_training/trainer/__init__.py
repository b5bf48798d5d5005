"""The training loop, with its settings, optimisers, devices and data parallelism."""
