"""The checks that follow a port's own calls."""
