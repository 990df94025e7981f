"""What a shard knows, as numpy columns."""
