from dataclasses import replace

import numpy as np
import pytest

from bater.report.page import render_page
from bater.report.training import posterior_figure
from bater.training.deviations import deviation_table
from tests.report.runs import make_results


@pytest.mark.parametrize(("change", "epochs", "warned"), [(0.1, 2, True), (-1.0, 2, False), (0.0, 0, False)])
def test_deviations_that_training_left_at_their_start_get_a_warning(change, epochs, warned, tmp_path):
    start = {f"layer{number}": np.full(5, -5.0) for number in range(40)}
    deviations = deviation_table(start, {layer: values + change for layer, values in start.items()})
    results = replace(make_results(tmp_path, epochs=epochs), deviations=deviations)
    assert ('id="never-moved"' in render_page(results, {})) == warned
    learned = posterior_figure(results).axes[0].lines[0].get_xdata()
    np.testing.assert_allclose(learned, np.exp(change - 5))
