from lookalike.filtering.parsing import parse_filter as parse_filter  # MOVED
from lookalike.filtering.text import fold as fold  # MOVED
