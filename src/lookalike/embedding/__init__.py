"""Turn pictures into vectors on threads, a GPU or a Ray cluster, and reuse those that are cached."""
