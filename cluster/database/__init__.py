"""Reaching PostgreSQL, and running a private one. This package is also Django's ENGINE."""
