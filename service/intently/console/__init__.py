"""The console: a static web page that calls the public API. Its entry point is `main.js`."""

from pathlib import Path
from typing import Final

_FOLDER: Final = Path(__file__).parent

MEDIA_TYPES: Final = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
FILES: Final = {
    "/" if file.name == "index.html" else f"/console/{file.name}": file
    for file in _FOLDER.iterdir()
    if file.suffix in MEDIA_TYPES
}
"""The console's files, by URL path."""

_CONTENT_SECURITY_POLICY: Final = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' https: http:",  # The catalogue may link to images on any host.
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # The browser then refuses to parse text as HTML.
)
HEADERS: Final = {
    "Content-Security-Policy": "; ".join(_CONTENT_SECURITY_POLICY),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
"""The response headers of every console file."""
