"""List and read folders, buckets, shards, URLs, tables and files of vectors."""
