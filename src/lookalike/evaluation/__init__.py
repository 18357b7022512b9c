"""Retrieval measured on a dataset: protocols, exact ranks, reports and maps."""
