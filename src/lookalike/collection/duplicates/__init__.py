"""Duplicates: candidates from the index, verdicts from the pixels, groups, and moving the extra files aside."""
