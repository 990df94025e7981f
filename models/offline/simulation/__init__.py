"""A simulated chain, and a closed loop in which orders become deliveries, sales and waste."""
