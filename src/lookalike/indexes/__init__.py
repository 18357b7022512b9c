"""Nearest neighbours. Every index is derived from the store."""
