"""A client's settings, and how they shape each request."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import httpx
from pydantic import BaseModel

from intently.client.encoding import as_json, batches
from intently.client.steps import Steps, exchange, parsed
from intently.errors import InputError, IntentlyError
from intently.version import __version__


class Base[Http: (httpx.Client, httpx.AsyncClient)]:
    _open: Callable[..., Http]

    def __init__(
        self,
        url: str = "http://localhost:8000",
        key: str | None = None,
        *,
        timeout_seconds: float = 10,
        retries: int = 3,
        batch_rows: int = 1_000,
        batch_bytes: int = 1_000_000,
        **httpx_options: Any,
    ) -> None:
        """`timeout_seconds` applies to each attempt. `batch_rows` and `batch_bytes` bound one
        request of an upload; the default size is within nginx's default body limit."""
        if not url.startswith(("http://", "https://")):
            raise InputError("The URL must start with http:// or https://.")
        self._http: Http = self._open(base_url=url, **{"timeout": timeout_seconds} | httpx_options)
        self._http.headers["User-Agent"] = f"intently/{__version__}"
        if key:
            self._http.headers["Authorization"] = f"Bearer {key.strip()}"
        self._retries, self._batch_limits = retries, (batch_rows, batch_bytes)

    def _send(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | bytes | None = None,
        *,
        query: Mapping[str, Any] | None = None,
        repeatable: bool = True,
    ) -> Steps[httpx.Response]:
        content = as_json(body) if isinstance(body, Mapping) else body
        headers = {"Content-Type": "application/json"} if content else None
        request = self._http.build_request(
            method, path, content=content, params=query, headers=headers
        )
        return exchange(request, self._retries, repeatable)

    def _upload[Model: BaseModel](
        self, method: str, path: str, rows: Iterable[Any], model: type[Model]
    ) -> Steps[list[Model]]:
        """Upload rows in batches, one request at a time, since the order of events matters."""
        responses, sent = [], 0
        for batch in batches(rows, *self._batch_limits):
            body = b"[" + b",".join(batch) + b"]"
            try:
                responses.append((yield from parsed(model, self._send(method, path, body))))
            except IntentlyError as error:
                if sent:
                    error.add_note(f"The first {sent:,} rows were stored; this batch came next.")
                raise
            sent += len(batch)
        return responses
