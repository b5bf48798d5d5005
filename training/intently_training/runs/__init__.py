"""The two ways to a candidate model: afresh, or by going on from the live one."""
