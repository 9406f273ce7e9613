"""Animations and files of several pages, and all the classes' probabilities, through every interface."""

import io
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import bater
from bater.cli.main import main
from bater.core.errors import InputError
from bater.deploy import stream
from bater.runtime.calibration import Calibration
from bater.runtime.decode import MAX_FRAMES
from bater.runtime.description import NetworkSpec
from bater.runtime.readings import read_file
from bater.settings import Preprocessing
from tests.cli.test_scan import put
from tests.deploy.serving import form, in_thread, png, tensor
from tests.detectors.tiny import CLASSES, floats, noise, pictures


@pytest.fixture(autouse=True)
def detector(detector_folder, tmp_path, monkeypatch):
    shutil.copytree(detector_folder, tmp_path / "models/detector")
    monkeypatch.chdir(tmp_path)
    return bater.load(detector_folder)


def animation(images, kind="GIF"):
    first, *rest = (Image.fromarray(each[0]) for each in images)
    first.save(file := io.BytesIO(), kind, save_all=True, append_images=rest, lossless=True)
    return file.getvalue()


def with_noise_at(place):
    return np.insert(pictures(5), place, noise(1), 0)


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("place", [0, 3, 5])
def test_the_score_is_the_worst_frames_less_an_allowance_and_the_label_the_firsts(detector, kind, place):
    alone, file = detector.scan(frames := with_noise_at(place)), animation(frames, kind)
    image = Image.open(io.BytesIO(file))
    verdicts = detector.scan(detector.read([file, image, png(frames[1])]))
    assert (verdicts.frame.tolist(), image.tell()) == ([place, place, -1], 0)
    assert verdicts.flagged[:2].all()
    assert verdicts.label.tolist() == alone.label[[0, 0, 1]].tolist()
    worst = alone.score.max() - detector.calibration.allowance(6)
    np.testing.assert_allclose(verdicts.score, [worst, worst, alone.score[1]], rtol=1e-4)


@pytest.mark.parametrize("frames", [2, 10, 300])
@pytest.mark.parametrize(("kind", "least"), [("exponential", 0.035), ("logistic", 0.03), ("normal", 0)])
def test_files_of_independent_frames_keep_the_rate(kind, least, frames):
    draw, rates = getattr(np.random.default_rng(0), kind), []
    for _ in range(40):
        calibration = Calibration(draw(size=1000), 0.05)
        highest = draw(size=(500, frames)).max(1)
        rates.append(calibration.flagged(highest - calibration.allowance(frames)).mean())
    assert least <= np.mean(rates) < 0.07


def test_repeated_frames_buy_no_allowance(detector):
    once, repeated = (animation(np.tile(with_noise_at(1), (n, 1, 1, 1)), "TIFF") for n in (1, 20))
    assert np.ptp(detector.scan(detector.read([once, repeated])).score) < 1e-3


def test_a_file_past_the_limit_or_with_a_damaged_frame_is_unreadable(detector):
    with pytest.raises(InputError, match="past the limit of 500"):
        detector.read(animation(pictures(MAX_FRAMES + 1)))
    with pytest.raises(InputError, match="cannot be read"):
        detector.read(animation(pictures(5))[:-40])


def test_the_commands_name_the_frame_however_the_files_are_batched(detector, capsys, monkeypatch):
    monkeypatch.setattr(stream, "_BATCH_BYTES", 4096)
    files = [animation(np.concatenate([pictures(17), noise(1)])), b"GIF", png(pictures(1)[0])]
    names = [put(f"in/{n}.gif", file) for n, file in enumerate([*files, animation(with_noise_at(2))])]
    assert main(["scan", "in", "--monitor", "--out", "out.csv"]) == 3
    assert pd.read_csv("out.csv")["frame"].fillna(-1).tolist() == [17, -1, -1, 2]
    assert main(["explain", names[3], "--out", "why.png"]) == 0
    assert "in frame 2" in capsys.readouterr().out
    explanation = detector.explain(names[3])
    np.testing.assert_array_equal(explanation.image, noise(1)[0] / 255)
    assert explanation.score == pytest.approx(detector.scan(detector.read(names[3])).score[0])
    assert sum(explanation.shares.values()) == pytest.approx(explanation.score - explanation.baseline, 1e-3)


def test_the_server_scans_the_frames_within_a_limit_for_the_request(detector):
    with in_thread(detector, max_queue=4) as client:
        rows = client.scan(animation(with_noise_at(4)), png(pictures(1)[0]))[1]["results"]
        assert [row["frame"] for row in rows] == [4, None]
        status, answer = client.scan(*[animation(pictures(300))] * 2)
        assert (status, "over 500 frames" in answer["error"]) == (422, True)
        assert client.scan(png(pictures(1)[0]))[0] == 200


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_a_scan_gives_the_probabilities_on_request(detector, out, capsys):
    for number, file in enumerate([png(pictures(1)[0]), b"\x00", png(noise(1)[0])]):
        put(f"in/{number}.png", file)
    for _ in range(2):  # its own results are known, and so replaced
        assert main(["scan", "in", "--probabilities", "--out", f"in/{out}"]) == 3
    rows = (pd.read_csv if out.endswith("csv") else pd.read_parquet)(f"in/{out}")
    found = rows[[f"probability:{name}" for name in CLASSES]].to_numpy()
    expected = detector.classifier(floats(np.concatenate([pictures(1), noise(1)]))).exp().numpy()
    np.testing.assert_allclose(found, np.insert(expected, 1, np.nan, 0), atol=1e-5)
    main(["scan", "in/0.png", "--probabilities"])
    assert capsys.readouterr().out.split()[-3:] == [f"{each:.4f}" for each in expected[0]]


def test_the_server_gives_the_probabilities_on_request_unless_it_gives_only_flags(detector):
    images, route = pictures(2), "/v1/scan?probabilities=true"
    expected, upload = detector.classifier(floats(images)).exp().numpy(), form(map(png, images))
    named = tensor(images) | {"outputs": [{"name": "probabilities"}]}
    with in_thread(detector) as client:
        assert "probabilities" not in str([client.send("/v1/scan", *upload), client.infer(tensor(images))])
        rows, (output,) = client.send(route, *upload)[1]["results"], client.infer(named)[1]["outputs"]
        for found in ([row["probabilities"] for row in rows], np.reshape(output["data"], output["shape"])):
            np.testing.assert_allclose(found, expected, atol=1e-5)
    with in_thread(detector, flag_only=True) as client:
        assert (client.send(route, *upload)[0], client.infer(named)[0]) == (403, 422)


def seen_by_a_served_model(file, reader):
    steps = Preprocessing(resize=[16, 16], crop=[16, 16], interpolation="box", reader=reader, upright=True)
    spec = NetworkSpec(name="any", classes=[], shape=(1, 16, 16), preprocessing=steps)
    return {each.tobytes() for each in read_file(file, spec)[0].pixels}


@pytest.mark.parametrize(
    ("kind", "options"), [("PNG", {"default_image": True}), ("WEBP", {"lossless": True})]
)
def test_every_frame_is_read_as_stored_whichever_opencv_takes(kind, options):
    (exif := Image.Exif())[0x0112], images = 6, pictures(3)
    first, *rest = (Image.fromarray(each[0]).convert("RGB") for each in images)
    first.save(file := io.BytesIO(), kind, save_all=True, append_images=rest, exif=exif, **options)
    assert {each.tobytes() for each in images} <= seen_by_a_served_model(file.getvalue(), "cv2")


def test_a_picture_in_the_low_byte_of_16_bits_is_read_as_pillow_converts_it():
    (values := pictures(1)[0].astype(np.uint16))[0, 0, 0] = 65535
    converted = Image.open(io.BytesIO(png(values))).convert("RGB").convert("L")
    assert converted.tobytes() in seen_by_a_served_model(png(values), "pillow")
    assert len(seen_by_a_served_model(png(pictures(1)[0].astype(np.uint16) * 257), "pillow")) == 1


def test_animations_that_start_alike_are_no_duplicates(detector):
    files = [animation([pictures(1)[0], each]) for each in pictures(30, seed=1)]
    assert (
        len(detector.recalibrate(detector.read(files + files[:5]), known_clean=True).calibration.scores) == 30
    )


def test_a_thumbnail_page_is_scanned_and_a_later_page_counts_against_the_limit(detector):
    pages = [Image.new("L", (16, 16)), Image.new("L", (40, 40), 200)]
    pages[1].encoderinfo = {"tiffinfo": {254: 1}}
    pages[0].save(file := io.BytesIO(), "TIFF", save_all=True, append_images=pages[1:])
    assert detector.scan(detector.read(file.getvalue())).frame[0] >= 0
    with in_thread(detector, max_pixels=1000) as client:
        assert "40 x 40 is past" in client.scan(file.getvalue())[1]["error"]


def test_a_batch_that_was_changed_in_place_stays_changed(detector):
    images = detector.read(animation(pictures(2)))
    images[0] = noise(1)[0]
    for batch in (np.concatenate([images]), pickle.loads(pickle.dumps(images))):
        np.testing.assert_array_equal(batch, noise(1))
        assert detector.scan(batch).frame.tolist() == [0]


def test_results_to_which_the_user_added_a_column_are_not_replaced():
    command = ["scan", put("a.png", png(noise(1)[0])), "--out", "out.csv"]
    assert main(command) == 1
    pd.read_csv("out.csv").assign(reviewed="yes").to_csv("out.csv", index=False)
    assert main(command) == 2
    assert "reviewed" in pd.read_csv("out.csv")
