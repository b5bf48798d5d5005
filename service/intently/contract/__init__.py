"""What the trainer and the server share. Nothing here knows of HTTP or Redis."""
