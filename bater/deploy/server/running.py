"""The server's socket and its uvicorn process, which runs until a signal stops it."""

import asyncio
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from queue import SimpleQueue
from threading import Thread
from types import FrameType
from typing import Any

import h11
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from bater.core.errors import InputError
from bater.deploy.server.options import Options

_BACKLOG = 2048
# A proxy must be the one to close an idle connection. nginx and AWS keep it for 60 s, and Google for 600.
_KEEP_ALIVE_SECONDS = 620


def bind(host: str, port: int, has_token: bool = False) -> socket.socket:
    """Return a socket bound to the address, not yet listening. Any but a loopback address needs a token."""
    listener = None
    try:
        # With the protocol's number, without which asyncio leaves Nagle's algorithm and its 40 ms on.
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not (has_token or ip_address(address[0]).is_loopback):
            raise InputError(
                f"Other machines can reach {host}, so clients need a token. Set BATER_TOKEN or --token-file, "
                "or leave out --host."
            )
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        if listener is not None:
            listener.close()
        raise InputError(f"Cannot listen on {host}:{port}: {error}. Change --host or --port.") from None
    return listener


def http_server(app: ASGIApp, options: Options, on_stop: Callable[[], None]) -> uvicorn.Server:
    """Return a server for the application, which calls `on_stop` when a signal tells it to stop."""

    class Server(uvicorn.Server):
        def handle_exit(self, sig: int, frame: FrameType | None) -> None:
            on_stop()
            if sig == signal.SIGINT:  # a person at a terminal, with no load balancer to wait for
                self.config.timeout_lame_duck = 0
            super().handle_exit(sig, frame)

    config = uvicorn.Config(
        app,
        http=_protocol_with_deadline(options.timeout),
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_lame_duck=options.shutdown_delay,
        ws="none",
        lifespan="off",
        backlog=_BACKLOG,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
    )
    return Server(config)


def run(server: uvicorn.Server, listener: socket.socket, announce: Callable[[], None]) -> None:
    """Serve until Ctrl-C, or the shutdown delay after SIGTERM. Requests that have begun are answered."""
    # uvicorn raises the signal again once it has stopped, which would kill the process.
    stops = (signal.SIGINT, signal.SIGTERM)
    earlier = [signal.signal(each, server.handle_exit) for each in stops]
    try:
        listener.listen(_BACKLOG)
        announce()
        server.run([listener])
    finally:
        for each, handler in zip(stops, earlier, strict=True):
            signal.signal(each, handler)


@contextmanager
def on_sighup(work: Callable[[], None]) -> Iterator[None]:
    """Call `work` in another thread after each SIGHUP, one call at a time, until the block ends."""
    # Not an executor: its `submit` takes a lock, which the code that the signal interrupts may hold.
    signals: SimpleQueue[bool] = SimpleQueue()

    def answer() -> None:
        while signals.get():
            work()

    earlier = signal.signal(signal.SIGHUP, lambda *_: signals.put(True))
    (thread := Thread(target=answer, name="sighup")).start()
    try:
        yield
    finally:
        signals.put(False)
        signal.signal(signal.SIGHUP, earlier)
        thread.join()


def _protocol_with_deadline(seconds: float) -> type[asyncio.Protocol]:
    # h11 and not httptools, which puts no limit on the size of headers.
    class Protocol(H11Protocol):
        """A connection that drops a client slow to send headers or read the answer. uvicorn would wait."""

        _timer: asyncio.TimerHandle | None = None

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._restart_timer()

        def data_received(self, data: bytes) -> None:
            if self.timeout_keep_alive_task is not None:  # the first bytes of the next request
                self._restart_timer()
            super().data_received(data)
            if self.conn.their_state is h11.IDLE and not self.conn.trailing_data[0]:
                # The end of a body that was refused early. uvicorn starts no keep-alive for it.
                handler = self.timeout_keep_alive_handler
                self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, handler)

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
            if self.timeout_keep_alive_task is not None and not self.transport.get_write_buffer_size():
                return  # idle between requests, which uvicorn times
            if self.cycle is None or self.cycle.response_complete or self.flow.write_paused:
                self.transport.abort()
            else:  # the application has the request, and times its body itself
                self._restart_timer()

    return Protocol
