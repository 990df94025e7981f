"""Trains model bundles. Only this package imports PyTorch and LightGBM."""
