from base64 import b64encode
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.text import Text

import bater
from bater.report.examples import explained_images
from bater.report.explanation import MOST_SIGNALS, explanation_figure
from bater.report.style import house_style, png
from bater.report.write import write_report
from tests.core.test_private import added, git
from tests.detectors.tiny import noise

# A glyph that the font lacks is only a warning.
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def explanation(detector_folder):
    return bater.load(detector_folder).explain(noise(1))


def texts_within_the_picture(explanation):
    with house_style():
        png(figure := explanation_figure(explanation))
    texts = [text for axes in figure.axes for text in axes.texts]
    for text in texts:
        assert all(figure.bbox.contains(*corner) for corner in Text.get_window_extent(text).corners()), text
    return " ".join(text.get_text() for text in texts)


def test_users_text_stays_text_and_many_signals_fit(explanation):
    shares = {f"$\\frac{{ {'W' * 60}{number}": 40.0 - number for number in range(30)}
    odd = replace(explanation, class_name="$\\frac{$ 猫\n" + "W" * 99, shares=shares, clean_ranges={})
    text = texts_within_the_picture(odd)
    assert "$\\frac{$ \\u732b\\nWWW" in text
    assert f"{30 - MOST_SIGNALS} more" in text
    assert "holds no clean ranges" in text


def test_a_score_that_is_not_finite_is_drawn_as_flagged(detector_folder):
    detector = bater.load(detector_folder)
    detector.classifier.passes[0].body.logits.bias[0] = np.nan
    text = texts_within_the_picture(detector.explain(noise(1)))
    assert "Flagged" in text
    assert "not finite" in text


def test_the_report_explains_the_middle_flagged_image_of_each_set(results, explanation, tmp_path):
    images = explained_images(results)
    assert "pgd" in images
    for name, image in images.items():
        flagged = results.counted[name].query("flagged").sort_values("score")
        source = flagged["source"].iloc[len(flagged) // 2]
        np.testing.assert_array_equal(image, results.images[name].with_sources([source])[source])
    run = replace(results, explanations={"pgd": explanation})
    write_report(run, tmp_path / "figures", tmp_path / "report.html")
    page = (tmp_path / "private.html").read_bytes()
    assert b64encode((tmp_path / "private/explanation-pgd.png").read_bytes()) in page
    assert b"A caught attack: PGD." in page
    assert b"A caught attack" not in (tmp_path / "report.html").read_bytes()
    assert not list(tmp_path.glob("figures/explanation*"))


def test_a_saved_explanation_is_private(explanation, tmp_path):
    git(tmp_path, "init")
    bater.save_explanation(explanation, tmp_path / "why.png")
    assert (tmp_path / "why.png").stat().st_mode & 0o777 == 0o600
    assert not added(tmp_path)
