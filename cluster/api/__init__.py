"""The REST API for nodes and their events."""
