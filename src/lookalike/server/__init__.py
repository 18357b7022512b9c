"""HTTP and the page: they parse, call the library and present."""
