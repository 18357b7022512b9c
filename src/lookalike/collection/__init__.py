"""The catalogue: keeps the store and the index in step with the sources, and answers queries."""
