import html
import json
import os
import re
import shutil
import subprocess

import pytest

from bater.report.write import write_report

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]
WIDTHS = (1280, 390)
# The page forbids scripts, so a page around it measures it. A frame can also be narrower than a window.
MEASURE = """
function decoded(image) {
  const pen = document.createElement("canvas").getContext("2d");
  if (image.naturalWidth) pen.drawImage(image, 1 - image.naturalWidth, 1 - image.naturalHeight);
  return pen.getImageData(0, 0, 1, 1).data[3] === 255;
}
function measure(frame) {
  const page = frame.contentDocument, root = page.documentElement;
  const box = (selector) => page.querySelector(selector).getBoundingClientRect();
  const seen = {heading: page.body.innerText.trim().split("\\n")[0], answerEnds: box("#answer").bottom};
  page.querySelectorAll("details").forEach((details) => details.open = true);
  return {
    ...seen,
    overflow: root.scrollWidth - root.clientWidth,
    decoded: [...page.images].map(decoded),
    cutOff: [...page.images].filter((image) => image.getBoundingClientRect().right > root.clientWidth).length,
    noiseBar: box("#harmless-noise .fill").width / box("#harmless-noise .track").width,
    tapped: (page.querySelector("figure .scroll").focus(), box("figure img").width),
  };
}
onload = () => document.body.textContent = JSON.stringify(
  Object.fromEntries([...document.querySelectorAll("iframe")].map((frame) => [frame.width, measure(frame)])));
"""

# A glyph that the font lacks, or a layout that collapses, is only a warning.
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def written(crowded, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_report(crowded, folder / "figures", folder / "report.html")
    return folder


@pytest.fixture(scope="module")
def measured(written):
    page = html.escape((written / "report.html").read_text("utf-8"))
    frames = "".join(f'<iframe width="{width}" height="700" srcdoc="{page}"></iframe>' for width in WIDTHS)
    around = written / "around.html"
    around.write_text(f'<!DOCTYPE html><meta charset="utf-8"><script>{MEASURE}</script>{frames}', "utf-8")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [CHROMIUM, *FLAGS, *as_root, f"--user-data-dir={written / 'profile'}", "--dump-dom"]
    done = subprocess.run([*command, around.as_uri()], capture_output=True, encoding="utf-8", timeout=120)
    found = re.search(r"<body>(\{.*\})</body>", done.stdout)
    assert found, done.stderr
    return json.loads(html.unescape(found[1]))


def test_a_crowded_run_gets_every_figure(written):
    assert {path.stem for path in (written / "figures").iterdir()} == {
        *("overview", "scores", "roc", "gallery", "layers", "training"),
        *("comparison", "evasion", "evading", "classes", "networks", "defences"),
    }


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")
@pytest.mark.parametrize("width", WIDTHS)
def test_the_page_opens_with_the_verdict_and_fits_the_screen(measured, width):
    seen = measured[str(width)]
    assert seen["heading"] == "Should I deploy this?"
    assert 0 < seen["answerEnds"] < 400
    assert (seen["overflow"], seen["cutOff"]) == (0, 0)
    assert seen["decoded"] == [True] * 12
    assert seen["noiseBar"] == pytest.approx(0.95, abs=0.01)
    assert seen["tapped"] > 700
