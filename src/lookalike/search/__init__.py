"""From a query to its matches: composing, grouping and re-ranking. Also facets and feedback."""
