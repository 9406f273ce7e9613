"""What is installed: bater's version, and the remedy for a package that is missing."""

from importlib.metadata import distributions

# The second has the same code, and only the packages that an exported detector needs.
_NAMES = ("bater", "bater-runtime")
_OF_THE_WORKFLOW = ("torch", "torchvision", "dvc", "pandas", "ruamel", "matplotlib", "sklearn")


def installed_version() -> str:
    """Return the version of bater, whichever of its two distributions is installed."""
    return next(found.version for name in _NAMES for found in distributions(name=name))


def is_runtime_alone() -> bool:
    """Return whether bater-runtime is installed without the whole of bater."""
    return not any(distributions(name=_NAMES[0]))


def remedy_for(error: BaseException, of_the_workflow: bool = False) -> str | None:
    """Return what to install, if the error is that a package is missing which bater can do without.

    With `of_the_workflow`, a missing pyarrow means that all of bater is needed, and not pyarrow alone.
    """
    package = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else ""
    if package in _OF_THE_WORKFLOW or (package == "pyarrow" and of_the_workflow):
        return (
            "This needs the whole of bater, with PyTorch and DVC. bater-runtime can only scan, serve, "
            "evaluate and recalibrate, with an exported file named *.onnx: --detector detector.onnx."
        )
    return {
        "pyarrow": "Parquet files need pyarrow. Run `pip install pyarrow`.",
        "onnxruntime": "An ONNX file needs ONNX Runtime. Install the extra: pip install 'bater[export]'",
    }.get(package)
