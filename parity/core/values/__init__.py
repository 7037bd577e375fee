"""Tensors and other values: their snapshots, and how they cross to C++."""
