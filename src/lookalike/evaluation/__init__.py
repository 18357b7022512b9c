"""Judging retrieval on the user's own data: protocols, reports and maps."""
