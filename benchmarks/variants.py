"""The feature tables of the fitting split under other settings. The evaluation split is never read."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dvc.utils.flatten import flatten, unflatten
from dvc.utils.serialize import load_yaml

from bater.data.store import FIT, ImageTable, write_images
from bater.detectors.features import FeatureTables
from bater.settings import Settings, parse_settings
from stages import paths
from stages.features import features
from stages.references import references
from stages.sample import sample

SETS = ("clean", *paths.ATTACKS)
AS_PUBLISHED = {"detector.name": "bater", "detector.rules": "one"}


def changed_settings(changes: Mapping[str, Any]) -> Settings:
    """The settings of params.yaml with some values replaced, given by dotted keys."""
    return parse_settings(unflatten({**flatten(load_yaml("params.yaml")), **changes}))


@contextlib.contextmanager
def fitting_split_only(sets: Sequence[str] = SETS) -> Iterator[None]:
    """Work in a scratch project with this one's network, training images and fitting split."""
    with TemporaryDirectory() as scratch:
        for name in sets:
            table = ImageTable(paths.images(name))
            write_images(
                scratch / paths.images(name), table.batches(256, table.column("side") == FIT), table.info
            )
        for path in (paths.images("train"), paths.NETWORK, Path("params.yaml")):
            (scratch / path).parent.mkdir(exist_ok=True)
            (scratch / path).symlink_to(path.resolve())
        with contextlib.chdir(scratch):
            yield


def sample_all(settings: Settings) -> None:
    references(settings)
    for name in SETS:
        sample(settings, name)


def feature_tables(settings: Settings) -> FeatureTables:
    for name in SETS:
        features(settings, name)
    return FeatureTables.read(
        paths.distances("clean"), {name: paths.distances(name) for name in paths.ATTACKS}
    )
