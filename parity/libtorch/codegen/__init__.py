"""Writes the C++ that calls PyTorch's own APIs."""
