"""Nearest-neighbour indexes, in the collection's folder or in a vector database. All are derived from the store."""
