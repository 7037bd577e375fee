"""Where a port goes wrong, and why."""
