"""The sides, and the one executor that runs a case on them."""
