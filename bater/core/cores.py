"""The number of cores that this process may keep busy."""

import os


def usable_cores() -> int:
    """Return OMP_NUM_THREADS if it is set, or else the physical cores that a container's CPU quota allows."""
    from joblib import cpu_count  # late, since the command line imports this module before any work

    given = os.environ.get("OMP_NUM_THREADS", "")
    return int(given) if given.isdecimal() and int(given) else cpu_count(only_physical_cores=True)
