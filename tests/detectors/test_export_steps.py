"""The steps that the export replaces, each against the library's own."""

import numpy as np
import pytest
import torch

from bater.runtime.calibration import Calibration
from bater.signals.distances import DistanceToClass, distance_to_own_class
from bater.signals.quantiles import block_means, sort_rows
from bater.signals.signal import Options
from tests.detectors.any_recipe import MIXED, detector_of

pytest.importorskip("onnxscript")

import onnx

from bater.detectors.export import loops
from bater.detectors.export.traceable import TraceableDetector
from bater.detectors.export.tracing import trace
from bater.models.views import VIEW_DRAWS, random_views
from bater.runtime.exported import open_session, set_calibration
from bater.signals.quantiles import FEWEST_BINS, binned_block_means


@pytest.mark.parametrize("length", [1280, 4999, 300_000])
def test_binned_block_means_lie_within_a_bin_of_the_sorted_ones(length):
    normal = torch.randn(length)
    rows = torch.stack([normal, normal.relu(), normal.exp() - 50, (3 * normal).round(), 0 * normal + 2])
    gaps = (binned_block_means(rows, 128) - block_means(sort_rows(rows), 128)).abs().amax(1)
    widths = (rows.amax(1) - rows.amin(1)) / (FEWEST_BINS - 1)
    assert (gaps <= widths + 1e-5).all()
    assert gaps[0] < 1e-3


@pytest.mark.parametrize("odd", [torch.nan, torch.inf])
def test_a_value_that_is_not_finite_spoils_only_its_own_row(odd):
    rows = torch.randn(2, 2000)
    rows[0, 7] = odd
    assert binned_block_means(rows, 16).isfinite().all(1).tolist() == [False, True]


@pytest.mark.parametrize("distance", ["wasserstein", "kl"])
@pytest.mark.parametrize("reduce", ["min", "mean", "pooled"])
def test_the_distance_to_the_own_class_is_the_librarys(distance, reduce):
    by_class = [sort_rows(torch.randn(count, 12) + count) for count in (5, 1, 3)]
    samples, labels = sort_rows(torch.randn(6, 12) + 2), torch.tensor([2, 0, 1, 1, 0, 2])
    expected = [
        DistanceToClass(by_class[label], distance, reduce)(sample[None])
        for sample, label in zip(samples, labels, strict=True)
    ]
    options = Options(distance=distance, reduce=reduce, traceable=True)
    found = distance_to_own_class(by_class, options)(samples, labels)
    torch.testing.assert_close(found, torch.cat(expected))


def test_p_values_and_flags_are_the_librarys_at_ties_and_for_scores_that_are_not_finite():
    calibration = Calibration(np.repeat(np.arange(20, dtype=np.float32), 2)[1:], 0.1)
    scores = np.array([*np.arange(-1, 21, 0.5), np.nan, np.inf, -np.inf], np.float32)
    tail = onnx.parser.parse_graph(loops._VERDICTS)
    tail.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in ("p_value", "flagged"))
    model = onnx.helper.make_model_gen_version(tail, opset_imports=[onnx.helper.make_opsetid("", 18)])
    set_calibration(model, calibration)
    by_alarm = np.stack([scores - 1, scores], 1)
    p_values, flagged = open_session(model.SerializeToString()).run(None, {"alarm_scores": by_alarm})
    assert p_values.tolist() == calibration.p_values(scores).tolist()
    assert flagged.tolist() == calibration.flagged(scores).tolist()
    assert flagged[-3:].all()


@pytest.mark.parametrize("mode", ["bayesian", "unchanged", "twin"])
def test_the_traceable_detector_scores_as_the_library_does_and_leaves_it_as_it_was(mode):
    detector = detector_of("combined", mode=mode)
    expected = detector.scan(MIXED).score
    found = TraceableDetector(detector)(torch.from_numpy(MIXED), 0)[2].amax(1)
    np.testing.assert_allclose(found, expected, atol=5e-3)
    np.testing.assert_array_equal(detector.scan(MIXED).score, expected)


@pytest.mark.slow
@pytest.mark.parametrize("sides", [(0.74, 0.89), (2.0, 6.0)])  # the second reaches far past the edges
def test_a_traced_random_view_is_the_librarys(sides):
    class View(torch.nn.Module):
        def forward(self, images, draws):
            return random_views(images, draws, sides, 40)

    inputs = torch.rand(3, 2, 11, 17), torch.rand(3, VIEW_DRAWS)
    model = trace(View().eval(), *inputs)
    assert "reflection" not in str(model.graph.node)
    feeds = {"images": inputs[0].numpy(), "draws": inputs[1].numpy()}
    np.testing.assert_allclose(
        open_session(model.SerializeToString()).run(None, feeds)[0], View()(*inputs), atol=1e-4
    )
