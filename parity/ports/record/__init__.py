"""Writes cases and Python's results as a CMake project, which replays them without Python."""
