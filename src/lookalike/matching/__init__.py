"""Compare two pictures on their pixels or their patch tokens, more closely than their vectors do."""
