"""What happens to every request, whatever its route: the check of its token, and its metrics."""

import hashlib
import hmac
import time

from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bater.deploy.server.metrics import Metrics

_CLIENT_GONE = 499  # nginx's code for it


class RequireToken:
    """Answers 401, before any body is read, unless the request bears the token or its path is open."""

    def __init__(self, app: ASGIApp, token: bytes, open_paths: set[str]) -> None:
        self._app, self._open_paths = app, open_paths
        self._digest = hashlib.sha256(token).digest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in self._open_paths or self._bears_token(scope):
            await self._app(scope, receive, send)
            return
        error = {"error": "Send the server's token in the header `Authorization: Bearer TOKEN`."}
        await JSONResponse(error, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)

    def _bears_token(self, scope: Scope) -> bool:
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        # Digests have one length, so the time taken does not tell the token's either.
        digest = hashlib.sha256(given.strip().encode("latin-1")).digest()
        return hmac.compare_digest(digest, self._digest) and scheme.lower() == "bearer"


class Measure:
    """Counts and times requests by the name of their route, and lets a dropped connection end quietly."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status, start = 500, time.perf_counter()

        async def send_and_note(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, send_and_note)
        except ClientDisconnect:
            status = _CLIENT_GONE
        finally:
            route = getattr(scope.get("endpoint"), "__name__", "other")
            self._metrics.requests.labels(route, status).inc()
            self._metrics.seconds.labels(route).observe(time.perf_counter() - start)
