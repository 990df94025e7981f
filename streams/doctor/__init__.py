"""Checks of a deployment. They only read: no topic, table or offset is changed."""
