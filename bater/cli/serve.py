"""`bater serve`, which puts a detector behind an HTTP server."""

import logging
import math
import os
import re
import signal
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path

from bater.cli.scan import add_detector_arguments, add_monitor_arguments, named_detector, with_exit_codes
from bater.core.cores import usable_cores
from bater.core.errors import InputError, listing
from bater.core.text import printable
from bater.deploy.server.options import Options

TOKEN_VARIABLE, METRICS_TOKEN_VARIABLE = "BATER_TOKEN", "BATER_METRICS_TOKEN"
_EXTRA = ("fastapi", "uvicorn", "prometheus_client", "python_multipart")
_LIMITS = {
    "max_pixels": "the most pixels in an image file",
    "max_files": "the most images in a request",
    "max_queue": "the most images that may wait for a verdict",
    "max_batch": "the most images of several requests that are scanned together",
    "workers": "the batches that are scanned at once, each on its share of the cores",
    "timeout": "the seconds that a client has for its headers, and again for its body",
}

_log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.allow_abbrev = False  # or --token SECRET would be read as --token-file
    add_detector_arguments(parser)
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="the address to listen on; any but loopback needs a token (default: %(default)s)",
    )
    parser.add_argument("--port", type=int, default=8080, help="0 takes a free one (default: %(default)s)")
    parser.add_argument("--name", default=Options.name, help="the model's name in /v2 (default: %(default)s)")
    parser.add_argument(
        "--token-file",
        type=Path,
        metavar="FILE",
        help=f"require the bearer token in this file (default: that in ${TOKEN_VARIABLE}, if it is set)",
    )
    parser.add_argument(
        "--metrics-token-file",
        type=Path,
        metavar="FILE",
        help=f"the token for /metrics alone (default: that in ${METRICS_TOKEN_VARIABLE}, if it is set)",
    )
    parser.add_argument(
        "--flag-only", action="store_true", help="show clients no label, score, p-value or metrics"
    )
    parser.add_argument(
        "--reject-duplicates", action="store_true", help="give near duplicates an error and no verdict"
    )
    add_monitor_arguments(parser)
    parser.add_argument(
        "--shutdown-delay",
        type=int,
        default=Options.shutdown_delay,
        metavar="N",
        help="the seconds for which it is unready but still serves after SIGTERM (default: %(default)s)",
    )
    parser.add_argument(
        "--max-bytes",
        type=int,
        metavar="N",
        help="the most bytes in a request, before and after decompression (default: 64 MiB, or what "
        "--max-files tensors take if that is more)",
    )
    for name, meaning in _LIMITS.items():
        default = getattr(Options, name)
        parser.add_argument(
            _flag(name),
            type=type(default),
            default=default,
            metavar="N",
            help=f"{meaning} (default: {default:,})",
        )


@with_exit_codes
def run(args: Namespace) -> int:
    options = _options(args)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is a detector to replace
    if missing := [module for module in _EXTRA if find_spec(module) is None]:
        raise InputError(
            f"The server needs {listing(missing)}. Install the extra: pip install 'bater[serve]'"
        )
    from bater.deploy.server import running

    with running.bind(args.host, args.port, options.token is not None) as listener:
        from bater.deploy.server.app import create_app
        from bater.deploy.server.service import Service

        threads = max(1, usable_cores() // options.workers)
        service = Service(named_detector(args, args.device, threads), options)
        _set_up_logging()

        def reload() -> None:
            try:
                service.replace_detector(named_detector(args, args.device, threads))
            except Exception as error:  # whatever is wrong with the new one, the old one serves on
                _log.error(printable(f"{args.detector} was not loaded, and the old one stays. {error}"))
            else:
                _log.warning(printable(f"Loaded {args.detector} again."))

        host, port = listener.getsockname()[:2]
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        server = running.http_server(create_app(service), options, service.stop)
        with running.on_sighup(reload):
            running.run(server, listener, lambda: _say(f"Serving {options.name} on {url}"))
    return 0


def _options(args: Namespace) -> Options:
    for name in ("max_bytes", *_LIMITS):
        if (value := getattr(args, name)) is not None and not 0 < value < math.inf:
            raise InputError(f"{_flag(name)} must be above 0, but it is {value}.")
    if args.shutdown_delay < 0:
        raise InputError(f"--shutdown-delay must be 0 or more, but it is {args.shutdown_delay}.")
    if not 0 <= args.port <= 65535:
        raise InputError(f"--port must be from 0 to 65535, but it is {args.port}.")
    if not re.fullmatch(r"\w[\w.-]*", args.name, re.ASCII):
        raise InputError(f"--name takes letters, digits, and _ . - after the first, but it is {args.name!r}.")
    given = {field.name: getattr(args, field.name) for field in fields(Options) if field.name in args}
    token = _token(args.token_file, TOKEN_VARIABLE)
    metrics_token = _token(args.metrics_token_file, METRICS_TOKEN_VARIABLE)
    if token is not None and token == metrics_token:
        raise InputError(
            "The metrics token must differ from the clients' token, or they can read the metrics."
        )
    return Options(**given, token=token, metrics_token=metrics_token)


def _token(file: Path | None, variable: str) -> bytes | None:
    """Read a token from the file, or else the environment. An argument would be visible to other users."""
    if file is None and variable not in os.environ:
        return None
    token = (os.fsencode(os.environ[variable]) if file is None else file.read_bytes()).strip()
    # An empty one is refused, since a secret that failed to load must not open the server.
    if not re.fullmatch(rb"[!-~]+", token):
        raise InputError(f"{file or variable} must hold a token: printable ASCII, with no spaces.")
    return token


def _set_up_logging() -> None:
    # The libraries warn of each malformed request, with which a client could fill the disk.
    logging.basicConfig(level=logging.ERROR, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
    logging.getLogger("bater").setLevel(logging.WARNING)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
