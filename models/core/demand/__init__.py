"""From sales to demand: the ledger, what could not be seen, and what is usual."""
