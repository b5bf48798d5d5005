"""The console: a page of plain files that calls the public API. It starts at `main.js`."""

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
"""By the path that each is served at."""

_POLICY: Final = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' https: http:",  # Items' pictures lie wherever the catalogue says.
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # The browser then refuses to parse text as HTML.
)
HEADERS: Final = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
