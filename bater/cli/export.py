"""`bater export`, which writes a detector as one ONNX file."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from bater.cli.scan import add_detector_arguments, folder_detector, with_exit_codes
from bater.core.errors import InputError, listing
from bater.core.text import printable

if TYPE_CHECKING:
    import numpy as np

    from bater.runtime.guard import Guard

_EXTRA = ("onnx", "onnx_ir", "onnxruntime", "onnxscript")


def add_arguments(parser: ArgumentParser) -> None:
    add_detector_arguments(parser, with_device=False, exported=False)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx", help="the file to write")
    parser.add_argument(
        "--clean",
        type=Path,
        metavar="PATH",
        help="clean images that set the threshold for int8 (default: those of the detector's project)",
    )
    parser.add_argument("--known-clean", action="store_true", help="accept those, however they score")
    parser.add_argument("--float", action="store_true", help="keep every network in float32")


@with_exit_codes
def run(args: Namespace) -> int:
    import_module("torch")  # first, since no extra helps bater-runtime
    if missing := [module for module in _EXTRA if find_spec(module) is None]:
        raise InputError(
            f"The export needs {listing(missing)}. Install the extra: pip install 'bater[export]'"
        )
    from bater.detectors.export.write import export_detector
    from bater.runtime.exported import require_export_target

    require_export_target(args.out)
    if args.float and args.clean:
        raise InputError(
            "--clean is for int8. To set the threshold of a float file, use `bater recalibrate`."
        )
    detector = folder_detector(args, "cpu")
    clean = None if args.float else _clean_batches(args, detector)
    agreement = export_detector(detector, args.out, clean, args.known_clean)
    if agreement.int8:
        print(f"In int8, with a threshold set on that: {listing(map(_title, agreement.int8))}.")
    elif args.clean:
        print("No network gains from int8, so the images of --clean were not used, and the threshold stays.")
    elif clean is None and not args.float and detector.classifier.original is not None:
        print("Every network is in float32. With --clean PATH, bater's own may run faster in int8.")
    if detector.description.regression.scaling:
        print(
            "The file takes resized pixels, so it lacks the alarm for scaling attacks. `bater serve` has it."
        )
    print(printable(f"Saved to {args.out} ({args.out.stat().st_size / 1e6:,.1f} MB)."))
    print(
        f"Under ONNX Runtime it gives the library's verdicts on {agreement.images} images, with "
        f"scores within {agreement.score_gap:.1g}.",
        flush=True,
    )
    return 0


def _title(name: str) -> str:
    """Return what the console calls a network that `in_int8` has named, such as `classifier_0`."""
    kind, _, number = name.rpartition("_")
    if kind == "classifier":
        return f"noisy pass {int(number) + 1}"
    return "the second network" if kind == "second" else "the witness"


def _clean_batches(args: Namespace, detector: "Guard") -> "Iterator[np.ndarray] | None":
    """Return the images of --clean, or else the calibration images of the detector's project, if any."""
    from bater.data.store import CALIBRATION, ImageTable, stored_readings
    from bater.deploy.inputs import count_pictures
    from bater.deploy.recalibration import distinct_images
    from bater.settings import calibration_images_needed
    from bater.workflow import paths

    if args.clean is not None:
        if not args.clean.exists():
            raise InputError(f"--clean {args.clean} does not exist.")
        if (count := count_pictures([args.clean])) < (needed := calibration_images_needed(detector.fpr)):
            raise InputError(f"--clean {args.clean} has {count} images, and the threshold needs {needed}.")
        return distinct_images([args.clean], detector)
    folder = args.detector.absolute()
    table = folder.parent.parent / paths.images("clean")
    if folder.parts[-2:] == paths.DETECTOR.parts and table.is_file():
        return stored_readings(ImageTable(table), CALIBRATION)
    return None
