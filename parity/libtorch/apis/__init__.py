"""PyTorch's own APIs. Each family keeps its samples, scripts and regressions together."""
