"""One script for each DVC stage. They run as modules, so that they import the library beside them."""

import gc
import sys
from types import TracebackType

# Importing PyTorch makes many lasting objects, and searching them for garbage is a quarter of a start.
# The runner puts the usual threshold back.
USUAL_GC_THRESHOLD = gc.get_threshold()
gc.set_threshold(100_000)

_usual_excepthook = sys.excepthook


def _excepthook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    if issubclass(kind, KeyboardInterrupt):
        print("Interrupted. `dvc repro` goes on from here.", file=sys.stderr)
    else:
        _usual_excepthook(kind, error, trace)


# Here and not in the runner, since Ctrl-C may come during the seconds that a stage spends on imports.
sys.excepthook = _excepthook
