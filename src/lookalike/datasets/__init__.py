"""What to read: folders, tables and records, each as a stream of entries."""
