"""Read tables: file formats, column types, and which column holds what."""
