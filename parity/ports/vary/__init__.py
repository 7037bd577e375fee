"""Derives further inputs from those that a user has written."""
