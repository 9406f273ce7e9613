"""What the report says of other false-alarm rates."""

from dataclasses import replace

import numpy as np
import pytest

from bater.report.page import render_page
from bater.report.staffing import rate_lines, rate_rows
from bater.report.wording import percent
from tests.report.test_page import text_of


def test_each_rate_has_the_share_above_its_own_threshold_or_the_images_that_it_lacks(results):
    five, one, lowest = rate_rows(results)
    for row, rank in ((five, 5), (one, 1)):
        threshold = results.calibration.scores[-rank]
        caught = {name: (results.counted[name]["score"] > threshold).mean() for name in ("pgd", "cw")}
        assert {name: each["flagged"] for name, each in row["attacks"].items()} == pytest.approx(
            caught, abs=1e-6
        )
        true, false = 1000 * min(caught.values()), 999_000 * row["fpr"]
        assert row["precision"] == pytest.approx(true / (true + false), abs=1e-6)
    assert [row["false_alarms"] for row in (five, one, lowest)] == [50_000, 10_000, 1000]
    assert [row["lacking"] for row in (five, one, lowest)] == [0, 0, 900]
    flagged = (results.counted["clean"]["score"] > results.calibration.scores[-1]).mean()
    assert f"; {percent(flagged)} of clean images flagged" in rate_lines(results)[1]
    assert "needs 900 more clean images" in rate_lines(results)[-1]
    page = render_page(results, {})
    assert "0.1% needs 900 more clean images" in text_of(page, "more-images")
    assert np.char.count(text_of(page, "rates"), "n/a") == 4


def test_the_page_names_the_version_and_the_digests(results):
    provenance = {
        "versions": {"bater": "7.1", "torch": "2"},
        "sha256": {"weights": "ab12", "detector": "cd34"},
    }
    page = render_page(replace(results, provenance=provenance), {})
    assert "bater 7.1" in page
    assert text_of(page, "digests") == "weights ab12 detector cd34"
