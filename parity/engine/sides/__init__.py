"""What runs a call: the Python original, and the C++ worker."""
