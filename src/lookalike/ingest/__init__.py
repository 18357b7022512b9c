"""Bring the store in step with the sources."""
