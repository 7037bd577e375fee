"""What each frontend offers, and how a Python call is said in C++."""
