"""HTML templates, charts and terminal tables, which keep users' text as text."""
