"""Authentication, which runs before routing and before any body is read."""

import hmac
import re
from typing import Final

from fastapi import Response
from pydantic import SecretStr
from starlette.types import ASGIApp, Receive, Scope, Send

from intently.api.problems import problem
from intently.config.settings import Settings, is_loopback
from intently.console import FILES

PUBLIC_PATHS: Final = frozenset({"/healthz", "/readyz", "/docs", "/openapi.json", *FILES})
_PROXY_HEADERS: Final = frozenset(
    {
        b"forwarded",
        b"via",
        b"x-real-ip",
        b"x-forwarded-for",
        b"x-forwarded-host",
        b"x-forwarded-proto",
    }
)
_HOST: Final = re.compile(rb"\[(.*)\]|([^:]*)")


class AccessMiddleware:
    """Middleware that refuses unknown callers, and sets `scope["is_admin"]` for the others."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None
        if scope["type"] == "http" and scope["path"] not in PUBLIC_PATHS:
            check = self._check_key if self._settings.has_keys else _check_local
            refusal = check(scope, dict(scope["headers"]))
        await (refusal or self._app)(scope, receive, send)

    def _check_key(self, scope: Scope, headers: dict[bytes, bytes]) -> Response | None:
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        settings = self._settings
        scope["is_admin"] = _matches(key, settings.admin_key, settings.admin_key_previous)
        is_known = scope["is_admin"] or _matches(key, settings.api_key, settings.api_key_previous)
        if scheme.lower() == b"bearer" and is_known:
            return None
        detail = "Send a valid key in the header Authorization: Bearer KEY."
        return problem(401, detail, headers={"WWW-Authenticate": "Bearer"})


def _matches(sent: bytes, *keys: SecretStr | None) -> bool:
    """Compare the key that was sent with the configured ones, in constant time."""
    wanted = (key.get_secret_value().strip().encode() for key in keys if key)
    return any(hmac.compare_digest(sent.strip(), key) for key in wanted)


def _check_local(scope: Scope, headers: dict[bytes, bytes]) -> Response | None:
    """When no key is configured, admit only local programs and same-origin pages. A Host header
    that is not a loopback name means a proxy or DNS rebinding."""
    host = headers.get(b"host", b"")
    name = b"".join(_HOST.findall(host)[0]).decode("latin-1")
    scope["is_admin"] = (
        is_loopback(name)
        and _PROXY_HEADERS.isdisjoint(headers)
        and headers.get(b"origin", b"http://" + host) == b"http://" + host
        and headers.get(b"sec-fetch-site", b"none") in {b"none", b"same-origin"}
    )
    if scope["is_admin"]:
        return None
    return problem(
        403,
        "Without a key, this server refuses forwarded and cross-origin requests. "
        "Set INTENTLY_API_KEY and INTENTLY_ADMIN_KEY, and send a key.",
    )
