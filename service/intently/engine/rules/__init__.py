"""Rules turn scored candidates into a list: eligibility, boosts and caps. They know no model."""
