"""From a forecast to an order: stock, schedule, quantity and final orders."""
