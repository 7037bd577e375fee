"""Searches for differences that no case was written for, on the adapters that are built."""
