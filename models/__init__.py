"""The pure core (no sockets, no clock), and the training and simulation that drive it."""
