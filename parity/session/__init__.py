"""Takes declarations through loading, building and checking."""
