"""Write coalescing: a response's headers and body go out in one system call.

uvicorn writes them separately, and every write wakes the client.
"""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class CoalescingProtocol(HttpToolsProtocol):
    """uvicorn's HTTP protocol, on a transport that coalesces writes."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, _CoalescingTransport(transport, self.loop))


class _CoalescingTransport:
    """A transport that buffers headers until the next write or the event loop's next iteration."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop, self._headers = transport, loop, b""

    def write(self, data: bytes) -> None:
        if not self._headers and data[:9] == b"HTTP/1.1 ":
            self._headers = data
            self._loop.call_soon(self._flush)
        else:
            self._transport.writelines([self._headers, data])
            self._headers = b""

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._headers and not self._transport.is_closing():
            self.write(b"")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
