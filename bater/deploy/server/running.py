"""Listening on a port under uvicorn, until a signal stops it."""

import asyncio
import signal
import socket
from collections.abc import Callable
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from bater.core.errors import InputError

_BACKLOG = 2048


def bind(host: str, port: int) -> socket.socket:
    """A socket that holds the address, and refuses connections until `run` is called."""
    listener = None
    try:
        # With the protocol's number, without which asyncio leaves Nagle's algorithm and its 40 ms on.
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        if listener is not None:
            listener.close()
        raise InputError(f"Cannot listen on {host}:{port}: {error}. Change --host or --port.") from None
    return listener


def http_server(app: ASGIApp, timeout: float) -> uvicorn.Server:
    """A server for the application, which waits `timeout` seconds for a client's headers."""
    config = uvicorn.Config(
        app,
        http=_protocol_with_deadline(timeout),
        ws="none",
        lifespan="off",
        backlog=_BACKLOG,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
    )
    return uvicorn.Server(config)


def run(server: uvicorn.Server, listener: socket.socket, announce: Callable[[], None]) -> None:
    """Serve until SIGTERM or Ctrl-C. Then close the port, answer the requests that have begun, and return."""
    # uvicorn raises the signal again once it has stopped, which would kill the process.
    stops = (signal.SIGINT, signal.SIGTERM)
    earlier = [signal.signal(each, lambda *_: setattr(server, "should_exit", True)) for each in stops]
    try:
        listener.listen(_BACKLOG)
        announce()
        server.run([listener])
    finally:
        for each, handler in zip(stops, earlier, strict=True):
            signal.signal(each, handler)


def _protocol_with_deadline(seconds: float) -> type[asyncio.Protocol]:
    # h11 and not httptools, which puts no limit on the size of headers.
    class Protocol(H11Protocol):
        """Drops a client that is slow to send its headers or to read its answer. uvicorn would wait."""

        _timer: asyncio.TimerHandle | None = None

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._restart_timer()

        def on_response_complete(self) -> None:
            self._restart_timer()
            super().on_response_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            self._stop_timer()
            super().connection_lost(exc)

        def _stop_timer(self) -> None:
            if self._timer is not None:
                self._timer.cancel()

        def _restart_timer(self) -> None:
            self._stop_timer()
            self._timer = self.loop.call_later(seconds, self._expire)

        def _expire(self) -> None:
            if self.cycle is None or self.cycle.response_complete or self.flow.write_paused:
                self.transport.abort()
            else:  # the application has the request, and times its body itself
                self._restart_timer()

    return Protocol
