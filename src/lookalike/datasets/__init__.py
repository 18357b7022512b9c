"""Read any source as a dataset, with labels, captions, splits and roles."""
