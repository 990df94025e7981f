"""What drives the core from files: history, training, backtests, simulation, plans, reports."""
