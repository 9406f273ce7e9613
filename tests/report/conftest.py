import pytest

from tests.report.runs import make_results


@pytest.fixture(scope="session")
def results(tmp_path_factory):
    return make_results(tmp_path_factory.mktemp("run"))
