"""From C++ text to a cached extension."""
