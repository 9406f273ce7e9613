"""Where the stages keep their files. dvc.yaml names the same paths."""

from pathlib import Path

from bater.settings import MULTI_TARGETED

CHECKED = Path("data/checked.json")
NETWORK = Path("models/network")
BASELINE = Path("models/twin")
BASELINE_ATTACKED = Path("data/twin/pgd.parquet")
SPARSE = Path("data/sparse")
DETECTOR = Path("models/detector")
RANDOMISATION = Path("models/randomisation.json")
REFERENCES = Path("features/references.parquet")
PLAN = Path("features/layers.json")
PROJECTIONS = Path("features/projections.safetensors")
ADDED_ROWS = Path("features/added.parquet")
METRICS = Path("reports/metrics.json")
PROVENANCE = Path("reports/provenance.json")
SCORES = Path("reports/scores.parquet")
DEVIATIONS = Path("reports/deviations.parquet")
LAYERS = Path("reports/layers.parquet")
SINGLE_ATTACK = Path("reports/single_attack.parquet")
BY_CLASS = Path("reports/tables/by_class.parquet")
CORRUPTIONS = Path("data/stress/harmless.parquet")
FIGURES = Path("reports/figures")
REPORT = Path("reports/report.html")


def images(name: str) -> Path:
    """Return the path of a table of images. `name` is "train", "clean" or an attack's name."""
    return Path(f"data/images/{name}.parquet")


def sparse(name: str) -> Path:
    return SPARSE / f"{name}.parquet"


def adaptive(name: str) -> Path:
    """Return the path of the table of an adaptive attack's attempts."""
    # Its stage depends on the whole folder of the others.
    return Path("data/survivors.parquet" if name == MULTI_TARGETED else f"data/stress/{name}.parquet")


def attacker(name: str) -> Path:
    """Return the path of the attempts of one of `OTHER_ATTACKERS`."""
    return Path(f"data/attackers/{name}.parquet")


def witness(owner: str) -> Path:
    """Return the folder of the witness that `owner`, "detector" or "attacker", has trained."""
    return Path(f"models/witness/{owner}")


def defence_network(name: str) -> Path:
    return Path(f"models/defences/{name}")


def smoothed(noise: str) -> Path:
    return Path(f"models/smoothed/{noise}")


def experiment(key: str, value: object) -> Path:
    """Return the path of the results for one value in the list `experiments.KEY`."""
    return Path(f"reports/tables/{key}/{value}.parquet")


def activations(name: str) -> Path:
    return Path(f"features/activations/{name}.parquet")


def distances(name: str) -> Path:
    return Path(f"features/distances/{name}.parquet")


def bater_distances(name: str) -> Path:
    return Path(f"features/bater/{name}.parquet")


def plot(name: str) -> Path:
    return Path(f"reports/plots/{name}.json")
