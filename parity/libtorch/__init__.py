"""Checks PyTorch's own C++ frontend."""
