"""Read tables: file formats, the header, the layout of the columns, and their types."""
