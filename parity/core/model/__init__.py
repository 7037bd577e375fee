"""The data that every other package shares: cases, observations, mismatches and results."""
