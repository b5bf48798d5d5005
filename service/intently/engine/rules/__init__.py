"""Rules turn scored candidates into a list: eligibility, boosts, caps and variety.

They know no model.
"""
