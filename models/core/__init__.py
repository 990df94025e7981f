"""What serves: a pure function of the store log, with no socket and no clock."""
