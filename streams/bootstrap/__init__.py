"""Go-live: builds the shards from history, offline, and installs them as checkpoints."""
