"""Work off the request path: keeping Redis and the archive in step, and batch output."""
