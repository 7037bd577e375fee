"""Bugs from public trackers, each rewritten as a small CPU operator beside its fixed version."""
