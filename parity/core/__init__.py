"""Data, values and the wire; processes and files."""
