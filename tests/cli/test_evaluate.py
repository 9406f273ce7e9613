import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.stats import beta
from sklearn.metrics import roc_auc_score

import bater
from bater.cli.main import main
from bater.deploy import evaluation, stream
from bater.deploy.pairing import AMBIGUOUS, UNPAIRED, pair_names
from bater.runtime.rates import detection_metrics
from tests.cli.test_scan import hub_table, image_table, png, put
from tests.detectors.tiny import noise, pictures

CLEAN = pictures(24, seed=71)


def made_from(clean):
    """Attacks of growing strength, which keep an image's grain and fade its bar into the next class's."""
    bars = np.where(clean >= 160, 160, 0)
    strength = np.linspace(0.1, 1, len(clean)).reshape(-1, 1, 1, 1)
    return np.rint(clean + strength * (np.roll(bars, -1, 0) - bars)).astype(np.uint8)


ATTACKED = made_from(CLEAN)


@pytest.fixture(autouse=True)
def _project(detector_folder, tmp_path, monkeypatch):
    shutil.copytree(detector_folder, tmp_path / "models/detector")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stream, "_MOST_IMAGES", 16)
    fill("clean", CLEAN)


@pytest.fixture(scope="module")
def verdicts(detector_folder):
    detector = bater.load(detector_folder)
    return detector.scan(CLEAN), detector.scan(ATTACKED)


def fill(folder, images, name="{}.png", form="PNG"):
    for number, image in enumerate(images):
        file = io.BytesIO()
        Image.fromarray(image[0]).save(file, form)
        put(f"{folder}/{name.format(number)}", file.getvalue())


def run(*more, clean="clean", attacked="attacked"):
    return main(["evaluate", "--clean", clean, "--attacked", attacked, "--out", "out.json", *more])


def measured(**paths):
    assert run(**paths) == 0
    return json.loads(Path("out.json").read_text())


def assert_about(metrics, verdicts, counted):
    """Check the metrics against scikit-learn and plain counts, for the attacked images that should count."""
    clean, attacked = verdicts
    scores = attacked.score[counted]
    truth = [0] * len(clean.score) + [1] * len(scores)
    expected = {
        "auc": roc_auc_score(truth, [*clean.score, *scores]),
        "tpr_at_10": np.mean([(clean.score >= score).mean() <= 0.1 for score in scores]),
        "flagged": attacked.flagged[counted].mean(),
        "flagged_all": attacked.flagged.mean(),
        "fpr": clean.flagged.mean(),
        "n_adversarial": len(scores),
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert metrics["auc_low"] < metrics["auc"] <= metrics["auc_high"]


def test_paired_attacks_count_only_if_the_label_changed(verdicts, capsys):
    fill("attacked", ATTACKED, "{}.bmp", "BMP")
    metrics, success = measured(), verdicts[0].label != verdicts[1].label
    assert 0 < success.sum() < 24
    assert_about(metrics, verdicts, success)
    assert (metrics["format_version"], metrics["n_paired"], metrics["n_successful"]) == (1, 24, success.sum())
    assert all(type(value) in (int, float) for value in metrics.values())
    printed = capsys.readouterr()
    assert f"{success.sum()} of them succeeded" in printed.out
    assert f"{metrics['auc']:.3f} ({metrics['auc_low']:.3f} to" in printed.out
    assert "do not pair" not in printed.out
    assert "JPEG" not in printed.err
    assert "too few to set a threshold for 1% false" in printed.err


@pytest.mark.parametrize("form", ["folder", "hub", "own table"])
def test_unpaired_attacks_all_count(verdicts, capsys, form):
    fill("attacked", ATTACKED, "adv_{}.png")
    paths = {
        "folder": {},
        "hub": {"attacked": hub_table("a.parquet", map(png, ATTACKED))},
        "own table": {
            "clean": image_table("c.parquet", CLEAN),
            "attacked": image_table("d.parquet", ATTACKED),
        },
    }
    metrics = measured(**paths[form])
    assert_about(metrics, verdicts, np.ones(24, bool))
    assert (metrics["n_paired"], metrics["attack_success"]) == (0, None)
    assert "24 attacked images do not pair" in capsys.readouterr().out


def test_where_only_some_pair_the_rest_count(verdicts, capsys):
    fill("attacked", ATTACKED[:12])
    fill("attacked", ATTACKED[12:], "adv_{}.png")
    metrics, success = measured(), verdicts[0].label != verdicts[1].label
    assert_about(metrics, verdicts, success | (np.arange(24) >= 12))
    assert metrics["flagged_successful"] == pytest.approx(verdicts[1].flagged[:12][success[:12]].mean(), 1e-5)
    assert "12 attacked images do not pair" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("attacked", "related"),
    [
        (pictures(24, seed=72), 0),
        (np.roll(ATTACKED, 3, 0), 0),
        (np.concatenate([ATTACKED[:18], pictures(6, seed=72)]), 18),
        (ATTACKED // 2, 24),
    ],
    ids=["other images", "numbered anew", "some others", "darkened"],
)
def test_files_that_only_share_a_name_are_not_paired(capsys, attacked, related):
    fill("attacked", attacked)
    assert measured()["n_paired"] == related
    assert (f"{24 - related} attacked files do not look like" in capsys.readouterr().err) == (related < 24)


def test_copies_of_one_source_do_not_narrow_the_intervals(capsys):
    for folder in "abcd":
        fill(f"attacked/{folder}", ATTACKED)
    one, four = measured(attacked="attacked/a"), measured()
    assert four["n_successful"] == 4 * one["n_successful"]
    for name in ("auc_low", "tpr_at_10_low", "tpr_at_10_high", "flagged_low", "flagged_all_high"):
        assert four[name] == pytest.approx(one[name], abs=1e-5)
    assert "96 attacked images are copies of 24 sources" in capsys.readouterr().err


def test_attacks_without_a_source_get_the_clopper_pearson_interval():
    attacked = np.repeat([1.0, -1.0], [15, 5])
    found = detection_metrics(np.zeros(2000), attacked, 2000 + np.arange(20), 2000, np.random.default_rng(0))
    expected = beta.ppf(0.025, 15, 6), beta.ppf(0.975, 16, 5)
    assert (found["tpr_at_5_low"], found["tpr_at_5_high"]) == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("name", ["{}.png", "renamed_{}.png"])
def test_unchanged_images_are_failed_attacks(capsys, name):
    fill("attacked", CLEAN, name)
    metrics = measured()
    assert (metrics["n_identical"], metrics["n_adversarial"], metrics["attack_success"]) == (24, 0, 0)
    assert metrics["auc"] is metrics["flagged"] is metrics["tpr_at_5_low"] is None
    assert metrics["flagged_all"] == metrics["fpr"]
    printed = capsys.readouterr()
    assert "No attack succeeded" in printed.out
    assert "24 of 24 attacked images are identical" in printed.err


def test_jpegs_are_noticed_whatever_their_suffix(capsys):
    fill("attacked", CLEAN[:12], form="JPEG")
    fill("attacked", noise(2), "noise{}.png", "JPEG")
    assert run() == 0
    out, err = capsys.readouterr()
    assert "12 of 12 attacked JPEGs do not fool the model" in out
    assert "survived" not in out
    assert "100% of the attacked images are JPEGs, against 0%" in err


def test_jpegs_that_fool_the_model_and_pass_are_said_to_survive_compression(detector_folder, capsys):
    detector, moved = bater.load(detector_folder), CLEAN % 160 + np.roll(CLEAN // 160, -1, 0) * 160
    fill("attacked", moved, "{}.jpg", "JPEG")
    files = [Path(f"attacked/{number}.jpg") for number in range(24)]
    found = detector.scan(detector.read(files))
    evading = (found.label != np.arange(24) % 3) & ~found.flagged
    for file in np.array(files)[~evading]:
        file.unlink()
    assert run() == 0
    count, (out, err) = evading.sum(), capsys.readouterr()
    assert (
        f"survived compression: {count} of {count} attacked JPEGs fool the model, and {count} of those pass"
        in out
    )
    assert "PNG" not in out + err


def test_a_blank_image_pairs_only_where_the_other_names_are_no_coincidence():
    put("clean/0.png", CLEAN[0] * 0)
    fill("attacked", pictures(24, seed=72))
    assert measured()["n_paired"] == 0
    fill("attacked", ATTACKED)
    assert measured()["n_paired"] == 24


def test_clean_images_that_repeat_or_set_the_threshold_are_noticed(capsys):
    fill("attacked", ATTACKED)
    assert run() == 0
    assert "calibration images" not in capsys.readouterr().err
    assert main(["recalibrate", "clean", "--out", "mine", "--fpr", "0.1"]) == 0
    assert run("--detector", "mine") == 0
    assert "may be those that set the threshold" in capsys.readouterr().err
    once = measured()
    fill("clean", CLEAN[:10], "again {}.png")
    assert measured() == pytest.approx(once, abs=1e-6)
    assert "10 clean images are exact duplicates" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("attacked", "source"),
    [
        ("a.png", "a.jpg"),
        ("pgd/a.png", "a.jpg"),
        ("pgd/cat/1.png", "cat/1.jpg"),
        ("2.png", "cat/2.jpg"),
        ("b.png", "b.png"),
        ("b.bmp", AMBIGUOUS),
        ("1.png", AMBIGUOUS),
        ("dog/2.png", UNPAIRED),
        ("", UNPAIRED),
    ],
)
def test_names_pair_only_where_one_source_fits(attacked, source):
    clean = ["a.jpg", "cat/a.jpg", "b.jpg", "b.png", "cat/1.jpg", "dog/1.jpg", "cat/2.jpg", ""]
    assert pair_names(clean, [attacked]).tolist() == [clean.index(source) if source in clean else source]


def test_unreadable_inputs_of_both_sets_are_named(capsys):
    fill("attacked", ATTACKED)
    broken = [put("clean/bad.png", b"no"), put("attacked/bad.parquet", b"no"), "attacked/link.png"]
    Path(broken[-1]).symlink_to("gone")
    assert run() == 2
    printed = capsys.readouterr()
    assert all(name in printed.err for name in broken)
    assert not printed.out
    assert not Path("out.json").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--attacked", "clean/../clean"], "the same files"),
        (["--clean", "."], "the same files"),
        (["--attacked", "gone"], "--attacked gone does not exist"),
        (["--attacked", "notes"], "No images were found in notes"),
        (["--out", "out.csv"], "must end in .json"),
        (["--out", "models/detector/detector.json"], "did not write"),
    ],
)
def test_arguments_that_cannot_work_are_refused(capsys, arguments, cause):
    put("attacked/0.png", ATTACKED[0])
    put("notes/read.md", b"")
    assert run(*arguments) == 2
    assert cause in capsys.readouterr().err


def test_an_interrupt_writes_nothing(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(evaluation, "read_batches", interrupt)
    assert run(attacked=put("0.png", ATTACKED[0])) == 130
    assert not Path("out.json").exists()
