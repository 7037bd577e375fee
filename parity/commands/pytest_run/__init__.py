"""The part of the pytest plugin that loads only when it is needed."""
