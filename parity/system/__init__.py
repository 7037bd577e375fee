"""Processes, memory and files."""
