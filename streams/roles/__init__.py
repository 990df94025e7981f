"""The long-running parts of the service: ingest, updater, pool and sink."""
