"""What a scan has found so far."""

from dataclasses import dataclass, field

import pyarrow as pa

from bater.core.text import printable

_MOST_NAMED = 20


@dataclass
class Unreadable:
    """The number of inputs that could not be read, with the name and error of the first few."""

    count: int = 0
    named: list[str] = field(default_factory=list)

    def add(self, source: str, error: str) -> None:
        self.count += 1
        if len(self.named) < _MOST_NAMED:
            self.named.append(printable(f"  {source}: {error}"))

    def __str__(self) -> str:
        rest = self.count - len(self.named)
        return "\n".join([*self.named, f"  and {rest:,} more"] if rest else self.named)


@dataclass
class Tally:
    """The running totals of a scan. `scanned` and `flagged` count only the images that could be read."""

    scanned: int = 0
    flagged: int = 0
    warned: int = 0
    unreadable: Unreadable = field(default_factory=Unreadable)

    def add(self, rows: pa.Table) -> None:
        for row in rows.select(["source", "flagged", "error", "warning"]).to_pylist():
            if row["error"] is None:
                self.scanned += 1
                self.flagged += row["flagged"]
                self.warned += row["warning"] is not None
            else:
                self.unreadable.add(row["source"], row["error"])
