"""C++ text, the compiler and the cache."""
