"""Tells a user which known differences matter, and how to avoid them."""
