"""The core: one shard of stores, as a pure function of its log."""
