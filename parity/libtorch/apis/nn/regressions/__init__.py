"""Regression samples of torch.nn, by topic. Every module here is loaded, and has a `suite`."""
