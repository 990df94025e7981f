"""Self-contained HTML reports: no outside asset, and all text escaped."""
