"""From an observation to quantiles of demand."""
