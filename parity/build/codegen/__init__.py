"""The C++ text of cases."""
