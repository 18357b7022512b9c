"""A collection's SQLite file, which is the truth that everything else is derived from."""
