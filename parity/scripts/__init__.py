"""The APIs that a script of calls drives, each with a Python driver that mirrors one in cpp/."""
