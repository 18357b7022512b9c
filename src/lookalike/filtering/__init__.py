"""Filters on metadata: how they are written, and what they mean."""
