"""Picture files: which they are, how they decode, and what they say of themselves."""
