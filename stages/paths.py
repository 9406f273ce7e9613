"""Where the stages keep their files. dvc.yaml names the same paths."""

from pathlib import Path

ATTACKS = ("fgsm", "pgd", "cw")

CHECKED = Path("data/checked.json")
LINKS = Path("data/links")
NETWORK = Path("models/network")
DETECTOR = Path("models/detector")
REFERENCES = Path("features/references.parquet")
PROJECTIONS = Path("features/projections.safetensors")
METRICS = Path("reports/metrics.json")
SCORES = Path("reports/scores.parquet")
LAYERS = Path("reports/layers.parquet")
SINGLE_ATTACK = Path("reports/single_attack.parquet")
FIGURES = Path("reports/figures")
REPORT = Path("reports/report.html")


def images(name: str) -> Path:
    """`name` is train, clean or an attack."""
    return Path(f"data/images/{name}.parquet")


def activations(name: str) -> Path:
    return Path(f"features/activations/{name}.parquet")


def distances(name: str) -> Path:
    return Path(f"features/distances/{name}.parquet")


def plot(name: str) -> Path:
    return Path(f"reports/plots/{name}.json")
