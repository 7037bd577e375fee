"""torch.nn: modules, functionals and containers."""
