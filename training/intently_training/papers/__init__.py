"""The parts that only a paper's preset switches on. The default model runs none of them."""
