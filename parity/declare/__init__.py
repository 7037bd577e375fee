"""`Suite` and the dict format. Loose input stops here."""
