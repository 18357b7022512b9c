"""An index in a vector database. Each database has a file that speaks to it, and all else is shared."""
