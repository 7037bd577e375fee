"""Checks a user's own code: `Suite`, its checks, locating and recordings."""
