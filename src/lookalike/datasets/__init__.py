"""Labels, splits and roles, from any source."""
