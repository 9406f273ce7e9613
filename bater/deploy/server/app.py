"""The server's routes."""

import asyncio
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.exceptions import HTTPException

from bater.core.errors import InputError
from bater.core.installed import installed_version
from bater.deploy.inputs import Found
from bater.deploy.server.access import RequireAccess, require_token
from bater.deploy.server.metrics import Measure
from bater.deploy.server.protocol import (
    HEADER_LENGTH,
    OUTPUTS,
    PROBABILITIES,
    VERSION,
    Model,
    for_json,
    json_length,
)
from bater.deploy.server.service import Service
from bater.deploy.server.uploads import read_uploads
from bater.deploy.server.worker import run_in_worker

_LIVE, _READY, _METRICS = "/v2/health/live", "/v2/health/ready", "/metrics"
_LARGE_JSON = 8 << 20


def create_app(service: Service) -> FastAPI:
    """Build the ASGI application. Each of its errors is a JSON object with the cause under `error`."""
    options = service.options
    outputs = [name for name in OUTPUTS if name in service.columns]
    model = Model(
        options.name,
        service.detector.shape,
        outputs,
        options.max_files,
        len(service.detector.description.network.output_names),
    )
    # Without FastAPI's pages of docs, which load scripts from other hosts.
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    for kind in (HTTPException, InputError, BrokenExecutor):
        app.add_exception_handler(kind, _error)
    _add_scanning(app, service, model)
    _add_descriptions(app, service, model)
    open_paths = {_LIVE, _READY, _METRICS} if options.metrics_token else {_LIVE, _READY}
    app.add_middleware(RequireAccess, token=options.token, open_paths=open_paths)
    app.add_middleware(Measure, metrics=service.metrics)
    return app


async def _error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, BrokenExecutor):
        return JSONResponse({"error": "The JSON's parser ran out of memory. Send binary tensors."}, 500)
    return JSONResponse({"error": str(error)}, 422)


def _model_paths(model: Model) -> list[str]:
    return [f"/v2/models/{model.name}", f"/v2/models/{model.name}/versions/{VERSION}"]


def _add_scanning(app: FastAPI, service: Service, model: Model) -> None:
    """Add the routes that scan images: /v1/scan for files, and the model's /infer for tensors."""
    # One, since parsed JSON takes many times the memory of its text.
    parser = ThreadPoolExecutor(1, "parse")

    async def scan(request: Request) -> Response:
        if (wanted := request.query_params.get(PROBABILITIES, "false").lower()) not in ("true", "false"):
            raise InputError(f"`{PROBABILITIES}` must be true or false.")
        if wanted == "true" and PROBABILITIES not in service.columns:
            raise HTTPException(403, "With --flag-only, the server gives no probabilities.")
        names = [name for name in service.columns if name != PROBABILITIES or wanted == "true"]
        async with service.admission.body(request) as body:
            content_type = request.headers.get("content-type", "")
            files = await asyncio.wrap_future(
                parser.submit(read_uploads, content_type, body, model.max_images)
            )
            rows = await service.scan(files, request.is_disconnected)
        results = [{name: for_json(row[name]) for name in names} for row in rows]
        if any(row["error"] is None for row in rows):
            return JSONResponse({"results": results})
        return JSONResponse({"error": f"{rows[0]['source']}: {rows[0]['error']}", "results": results}, 422)

    async def infer(request: Request) -> Response:
        async with service.admission.body(request) as body:
            length = request.headers.get(HEADER_LENGTH)
            if json_length(body, length) > _LARGE_JSON:
                inference = await run_in_worker(model.read, body, length)
            else:
                inference = await asyncio.wrap_future(parser.submit(model.read, body, length))
            images: list[Found] = [(f"Image {n}", image) for n, image in enumerate(inference.images)]
            rows = await service.scan(images, request.is_disconnected)
        for row in rows:
            if row["error"] is not None:  # a tensor has no empty cell for it
                raise InputError(f"{row['source']}: {row['error']}")
        message, tensors = model.answer(inference, rows)
        if not tensors:
            return Response(message, media_type="application/json")
        return Response(
            message + tensors, 200, {HEADER_LENGTH: str(len(message))}, "application/octet-stream"
        )

    app.add_route("/v1/scan", scan, ["POST"])
    for path in _model_paths(model):
        app.add_route(f"{path}/infer", infer, ["POST"])


def _add_descriptions(app: FastAPI, service: Service, model: Model) -> None:
    """Add the routes for health, metadata and metrics."""

    def add_constant(name: str, path: str, answer: Any) -> None:
        async def endpoint(request: Request) -> Response:
            return JSONResponse(answer)

        endpoint.__name__ = name  # the route's label in the metrics
        app.add_route(path, endpoint)

    async def health(request: Request) -> Response:
        ready = service.is_ready()
        name = {} if request.scope["path"] == _READY else {"name": model.name}
        return JSONResponse({**name, "ready": ready}, 200 if ready else 503)

    async def metadata(request: Request) -> Response:
        state = "READY" if service.is_ready() else "UNAVAILABLE"
        return JSONResponse([{"name": model.name, "version": VERSION, "state": state}])

    async def metrics(request: Request) -> Response:
        if token := service.options.metrics_token:
            require_token(request.headers, token, "the metrics token")
        elif service.options.flag_only:
            raise HTTPException(
                403, "With --flag-only, the metrics need a token of their own. Set BATER_METRICS_TOKEN."
            )
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def unknown_model(request: Request) -> Response:
        raise HTTPException(404, f"Not found. The one model is {model.name!r}, in version {VERSION}.")

    app.add_route(_METRICS, metrics)
    add_constant("health", _LIVE, {"live": True})
    app.add_route(_READY, health)
    server = {"name": "bater", "version": installed_version(), "extensions": ["binary_tensor_data"]}
    add_constant("metadata", "/v2", server)
    app.add_route("/v2/repository/index", metadata, ["POST"])
    for path in _model_paths(model):
        add_constant("metadata", path, model.metadata())
        add_constant("metadata", f"{path}/config", model.config())
        app.add_route(f"{path}/ready", health)
    app.add_route("/v2/models/{rest:path}", unknown_model, ["GET", "POST"])
