"""Access control: a request needs the bearer token or, if none is set, must come from this machine."""

import hashlib
import hmac
import re

from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

_LOOPBACK = re.compile(r"(https?://)?(localhost\.?|127(\.\d+){3}|\[::1\])(:\d+)?", re.ASCII | re.IGNORECASE)


class RequireAccess:
    """Middleware that refuses unauthorised requests before reading a body. `open_paths` need no token."""

    def __init__(self, app: ASGIApp, token: bytes | None, open_paths: set[str]) -> None:
        self._app, self._token, self._open_paths = app, token, open_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        try:
            if self._token is None:
                _require_local(Headers(scope=scope))
            elif scope["path"] not in self._open_paths:
                require_token(Headers(scope=scope), self._token, "the server's token")
        except HTTPException as error:
            app = JSONResponse({"error": error.detail}, error.status_code, error.headers)
        await app(scope, receive, send)


def require_token(headers: Headers, token: bytes, name: str) -> None:
    """Raise a 401 unless the request bears the token. `name` is for the message."""
    scheme, _, given = headers.get("authorization", "").partition(" ")
    # Digests have one length, so the time taken does not tell the token's either.
    digests = (hashlib.sha256(each).digest() for each in (given.strip().encode("latin-1"), token))
    if not (hmac.compare_digest(*digests) and scheme.lower() == "bearer"):
        message = f"Send {name} in the header `Authorization: Bearer TOKEN`."
        raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def _require_local(headers: Headers) -> None:
    """Raise a 403 if Origin or Host is not loopback, as in a web page's request or after DNS rebinding."""
    for name in ("Host", "Origin"):
        if not all(map(_LOOPBACK.fullmatch, headers.getlist(name))):
            message = f"Without a token, {name} must be localhost or a loopback address. Set BATER_TOKEN."
            raise HTTPException(403, message)
