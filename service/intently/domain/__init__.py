"""Events, items and filters, and the rules that hold for them wherever they are stored."""
