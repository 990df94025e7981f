"""Kafka plumbing shared by the roles and commands."""
