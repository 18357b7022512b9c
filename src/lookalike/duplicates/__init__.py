"""Find duplicates, group them, choose which to keep, and move the rest aside."""
