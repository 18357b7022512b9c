"""Indexes in the collection's folder: exact, IVF and HNSW."""
