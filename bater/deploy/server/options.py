"""The server's options. The command line imports this module even without the extra `serve`."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Options:
    """A server's settings. `bater serve --help` explains all but `max_held_bytes`.

    Attributes:
        token: What clients must send as `Authorization: Bearer`, or None to let this machine's programs in.
        metrics_token: What /metrics takes in place of `token`.
        max_bytes: The most bytes in a request, or None for as many as `max_files` tensors take.
        max_held_bytes: The most bytes of all unanswered requests together. One request is always let in.
    """

    name: str = "bater"
    flag_only: bool = False
    reject_duplicates: bool = False
    duplicate_distance: float | None = None
    max_bytes: int | None = None
    max_pixels: int = 1 << 26  # a "64 MP" sensor has a little over 64,000,000
    max_files: int = 64
    max_queue: int = 256
    max_batch: int = 32
    workers: int = 1
    timeout: float = 30.0
    shutdown_delay: int = 5
    token: bytes | None = field(default=None, repr=False)
    metrics_token: bytes | None = field(default=None, repr=False)
    max_held_bytes: int = 512 << 20
