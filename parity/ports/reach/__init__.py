"""What the calls of a case reach in its C++, as a traced build shows it."""
