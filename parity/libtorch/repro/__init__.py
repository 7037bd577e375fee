"""Writes a difference as two plain programs that need nothing of torch-parity."""
