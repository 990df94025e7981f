"""Quantities for promotions weeks ahead, from one row per store, promotion and item."""
