"""Forecasting and ordering: `core` serves, and `offline` works on files."""
