"""Indexes in a vector database. Each database has one file for its client, and all else is shared."""
