import pytest

from tests.report.runs import make_results, with_everything


@pytest.fixture(scope="session")
def results(tmp_path_factory):
    return make_results(tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="session")
def full(results, tmp_path_factory):
    return with_everything(results, tmp_path_factory.mktemp("full"))


@pytest.fixture(scope="session")
def crowded(tmp_path_factory):
    """A dozen attacks, and names that are long, or markup, or that the font cannot draw."""
    folder = tmp_path_factory.mktemp("crowded")
    successes = {"fgsm": 130, "pgd": 120, "cw": 0, "references": 1, "m" * 39 + "1": 9, "m" * 39 + "2": 60}
    successes |= {f"pgd_{place}": 0 for place in range(6)}
    classes = [f"猫 {i}" if i % 2 else f"<b>{'W' * 90}{i}" for i in range(143)]
    run = make_results(folder, successes, classes, (3, 5, 9), "float32", epochs=1, present=20)
    return with_everything(run, folder)
