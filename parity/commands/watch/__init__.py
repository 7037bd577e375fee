"""`torch-parity watch`, which runs the tests again on each save."""
