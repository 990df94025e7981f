"""The store log: events as columns, the records that carry them, and the ticks between."""
