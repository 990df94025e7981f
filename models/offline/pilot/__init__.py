"""Shadow orders beside the old system's, and what the differences would have cost."""
