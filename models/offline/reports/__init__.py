"""Self-contained HTML reports: no script, no outside asset, and all text escaped."""
