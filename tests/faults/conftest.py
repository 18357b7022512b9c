import os

# These fork, send signals and set limits.
collect_ignore = ["test_kills.py", "test_places.py", "test_stopping.py"] if os.name == "nt" else []
