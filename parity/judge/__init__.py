"""Decides what differs, what is excused, and what was expected."""
