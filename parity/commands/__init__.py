"""The command line, the pytest plugin and `watch`."""
