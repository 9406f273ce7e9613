"""What a server can be told: its limits, and what it reveals."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Options:
    """A server's settings. `bater serve --help` explains all but the last two.

    Attributes:
        token: What clients must send as `Authorization: Bearer`, or None to let all in.
        max_held_bytes: The most bytes of all unanswered requests together. One request is always let in.
    """

    name: str = "bater"
    flag_only: bool = False
    reject_duplicates: bool = False
    duplicate_distance: float | None = None
    max_bytes: int = 32 << 20
    max_pixels: int = 64_000_000
    max_files: int = 64
    max_queue: int = 256
    max_batch: int = 32
    timeout: float = 30.0
    token: bytes | None = field(default=None, repr=False)
    max_held_bytes: int = 512 << 20
