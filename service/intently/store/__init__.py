"""Redis: recent histories, and the streams that carry posted events to the archive."""
