import html
import json
import os
import re
import shutil
import subprocess
from base64 import b64decode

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
  Object.fromEntries([...document.querySelectorAll("iframe")].map((frame) => [frame.id, measure(frame)])));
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
    pages = {
        name: html.escape((written / f"{name}.html").read_text("utf-8")) for name in ("report", "private")
    }
    frames = "".join(
        f'<iframe id="{name}-{width}" width="{width}" height="700" srcdoc="{page}"></iframe>'
        for name, page in pages.items()
        for width in WIDTHS
    )
    around = written / "around.html"
    around.write_text(f'<!DOCTYPE html><meta charset="utf-8"><script>{MEASURE}</script>{frames}', "utf-8")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [CHROMIUM, *FLAGS, *as_root, f"--user-data-dir={written / 'profile'}", "--dump-dom"]
    done = subprocess.run([*command, around.as_uri()], capture_output=True, encoding="utf-8", timeout=120)
    found = re.search(r"<body>(\{.*\})</body>", done.stdout)
    assert found, done.stderr
    return json.loads(html.unescape(found[1]))


def test_a_crowded_run_gets_every_figure(written):
    assert {path.stem for path in written.glob("*/*.png")} == {
        *("overview", "scores", "roc", "gallery", "layers", "training"),
        *("comparison", "evasion", "evading", "classes", "networks", "defences"),
    }


def test_the_page_to_pass_on_holds_no_image_and_no_weak_spot(written):
    figures = {path.stem: path.read_bytes() for path in (written / "figures").iterdir()}
    assert set(figures) == {"roc", "training", "comparison", "evasion", "defences"}
    public, private = ((written / name).read_text("utf-8") for name in ("report.html", "private.html"))
    assert set(map(b64decode, re.findall('base64,([^"]*)', public))) == set(figures.values())
    for secret in ("pets", "lenet", "猫", 'id="weakest"', 'id="layers"'):
        assert secret in private
        assert secret not in re.sub('base64,[^"]*', "", public)


def test_only_the_owner_can_read_the_private_page_and_its_figures(written):
    for path in (written / "private.html", written / "private", *(written / "private").iterdir()):
        assert path.stat().st_mode & 0o077 == 0


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")
@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize(
    ("page", "heading", "figures"),
    [("report", "Should I deploy this?", 5), ("private", "Keep this page", 12)],
)
def test_the_page_opens_with_the_verdict_and_fits_the_screen(measured, width, page, heading, figures):
    seen = measured[f"{page}-{width}"]
    assert seen["heading"].startswith(heading)
    assert 0 < seen["answerEnds"] < 400
    assert (seen["overflow"], seen["cutOff"]) == (0, 0)
    assert seen["decoded"] == [True] * figures
    assert seen["noiseBar"] == pytest.approx(0.95, abs=0.01)
    assert seen["tapped"] > 700
