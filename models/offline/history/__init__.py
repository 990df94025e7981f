"""History folders: reading them, checking them and turning them into events."""
