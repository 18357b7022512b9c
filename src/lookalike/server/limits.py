"""What one request may ask. Each is well above real use."""

BODY_BYTES = 32 * 1024**2
PIXELS = 64_000_000
RESULTS = 1000  # k, and in a ranking k and the offset together
OFFSET = 100_000  # in a list or a sort
NEIGHBOURS = 10_000  # that are looked at to find all that fit a query
TEXT = 1000  # characters of a query, an id or a filter
PARTS = 20  # queries of one kind in a search, and filters
METADATA_BYTES = 20_000
WAITING = 64  # requests in progress, not counting thumbnails
THUMBNAILS_WAITING = 512
