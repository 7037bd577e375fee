"""Where cases come from. Only this package touches `torch.testing._internal`."""
