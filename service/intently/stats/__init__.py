"""Live statistics: what is counted from the event stream, apart from any model.

`fold.py` turns events into updates, and `statistics.py` holds the tables that they change.
"""
