import csv
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import bater
from bater.cli.main import main
from bater.core.tables import write_table
from bater.data.store import ImageInfo, pixel_column, write_images
from bater.deploy import stream
from bater.detectors.detector import Detector
from tests.detectors import tiny
from tests.detectors.tiny import CLASSES, noise, pictures

COLUMNS = [
    "source",
    "label",
    "class_name",
    "confidence",
    "score",
    "p_value",
    "flagged",
    "error",
    "warning",
    "reason",
    "frame",
]


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels[0]).save(file, "PNG")
    return file.getvalue()


def put(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else png(content))
    return name


def hub_table(name, cells, **options):
    pq.write_table(pa.table({"image": [{"bytes": cell, "path": "x.png"} for cell in cells]}), name, **options)
    return name


def image_table(name, images):
    info = ImageInfo("tiny", CLASSES, images.shape[1:], images.dtype.name)
    write_images(Path(name), [pa.table({"pixels": pixel_column(images)})], info)
    return name


def scan(*arguments):
    """Run `bater scan`, and return its exit code and its rows."""
    code = main(["scan", *arguments, "--out", "out/results.parquet"])
    table = pq.read_table("out/results.parquet")
    assert table.column_names == COLUMNS
    return code, table.to_pylist()


def column(rows, name):
    return [row[name] for row in rows]


@pytest.fixture(autouse=True)
def _project(detector_folder, tmp_path, monkeypatch):
    shutil.copytree(detector_folder, tmp_path / "models/detector")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stream, "_MOST_IMAGES", 4)  # so that a few images make several batches


@pytest.fixture(scope="module")
def detector(detector_folder):
    return bater.load(detector_folder)


@pytest.fixture(scope="module")
def clean(detector):
    images = pictures(30)
    return images[detector.scan(images).p_value > 0.2]


def test_rows_are_the_librarys_verdicts_in_order(detector, capsys):
    images = np.concatenate([pictures(7), noise(3)])
    names = [put(f"photos/{number // 4}/é {number}.PNG", image) for number, image in enumerate(images)]
    for skipped in (".DS_Store", "0/Thumbs.db", "__MACOSX/a.png", "._a.png", "a.txt", "1/b.CSV", "c.json"):
        put(f"photos/{skipped}", b"x")
    code, rows = scan("photos")
    expected = detector.scan(images)
    assert (code, column(rows, "source"), column(rows, "error")) == (1, names, [None] * 10)
    for name in ("label", "class_name", "flagged"):
        assert column(rows, name) == getattr(expected, name).tolist()
    for name in ("confidence", "score", "p_value"):
        np.testing.assert_allclose(column(rows, name), getattr(expected, name), atol=1e-4)
    out, err = capsys.readouterr()
    assert not out
    assert "10/10" in err
    assert err.splitlines()[-1].startswith(f"10 scanned, {expected.flagged.sum()} flagged")


def test_every_format_gives_the_same_verdict():
    pixels = pictures(1)[0, 0]
    image = Image.fromarray(pixels)
    Path("forms").mkdir()
    for mode in ("L", "RGB", "RGBA", "P"):
        image.convert(mode).save(f"forms/{mode}.png")
    for suffix in ("bmp", "TIFF", "webp"):
        image.save(f"forms/plain.{suffix}", lossless=True)
    Image.fromarray(pixels.astype(np.uint16) * 257).save("forms/16 bits.png")
    image.save("forms/no extension", "PNG")
    image.convert("CMYK").save("cmyk.jpg", quality=100)
    _, (*rows, lossy) = scan("forms", "cmyk.jpg")
    assert len(rows) == 9
    assert {(row["label"], row["p_value"], row["flagged"], row["error"]) for row in rows} == {
        (0, rows[0]["p_value"], rows[0]["flagged"], None)
    }
    np.testing.assert_allclose(column(rows, "score"), rows[0]["score"], atol=1e-4)
    assert (lossy["label"], lossy["error"]) == (0, None)


def test_tables_agree_with_files():
    images = pictures(5).repeat(2, 2).repeat(2, 3)  # twice the network's size
    for number, image in enumerate(images):
        put(f"all/{number}.png", image)
    hub_table("all/hub.PARQUET", map(png, images), row_group_size=2)
    image_table("all/ours.parquet", images)
    image_table("all/real.parquet", images.astype(np.float32) / 255)
    _, rows = scan("all")
    assert column(rows, "source")[5:11] == [*(f"all/hub.PARQUET#{i}" for i in range(5)), "all/ours.parquet#0"]
    np.testing.assert_allclose(column(rows, "score"), column(rows, "score")[:5] * 4, atol=1e-4)


def test_a_table_of_floats_is_not_rounded_and_a_bad_row_stands_alone(detector):
    images = (pictures(3) + np.float32(0.4)) / 255
    expected = detector.scan(images).score
    images[1, 0, 0, 0] = np.nan
    code, rows = scan(image_table("floats.parquet", images))
    assert code == 3
    assert "NaN" in rows[1]["error"]
    np.testing.assert_allclose(column(rows[::2], "score"), expected[::2], atol=1e-4)


def test_unreadable_inputs_get_a_row_and_never_pass(clean, capsys):
    put("in/cut.png", png(clean[0])[:100])
    put("in/empty.jpg", b"")
    put("in/fake.parquet", b"PAR1")
    put("in/unknown.bin", b"x")
    Path("in/link.png").symlink_to("nowhere")
    os.mkfifo("in/pipe.parquet")
    pq.write_table(pa.table({"label": [1]}), "in/labels.parquet")
    write_table(Path("in/features.parquet"), [pa.table({"label": [1]})], {})
    hub_table("in/rows.parquet", [b"x", None])
    named = ["long" * 99 + ".parquet", "missing.png", "missing.parquet", put("notes.txt", b"x")]
    code, (first, *broken, last) = scan(put("a.png", clean[0]), "in", *named, put("z.png", clean[1]))
    assert (code, len(broken), first["flagged"], last["flagged"]) == (3, 14, False, False)
    for row in broken:
        assert row["error"]
        assert [row[name] for name in COLUMNS[1:7]] == [None] * 5 + [True]
    assert "No such file" in broken[-2]["error"]
    assert "2 scanned, 0 flagged (0.0%), 14 unreadable" in capsys.readouterr().err


def test_a_table_that_breaks_halfway_says_so():
    hub_table("cut.parquet", map(png, pictures(128)), row_group_size=64, use_dictionary=False)
    with Path("cut.parquet").open("r+b") as file:
        file.seek(pq.read_metadata("cut.parquet").row_group(1).column(0).data_page_offset)
        file.write(b"\xff" * 64)
    code, rows = scan("cut.parquet")
    assert (code, rows[-1]["source"], rows[-1]["flagged"]) == (3, "cut.parquet", True)
    assert "rows from 64 on" in rows[-1]["error"]


def test_exit_codes(clean):
    good, odd = put("good.png", clean[0]), put("odd.png", noise(1)[0])
    assert [main(["scan", *names]) for names in ([good], [good, odd], ["no"], [odd, "no"])] == [0, 1, 3, 3]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("notes", "No images were found"),
        ("a.png --detector notes", "not a detector"),
        ("a.png --device abacus", "device must be"),
        ("a.png --network own.py:build", "holds its own network"),
        ("a.png --out a.xlsx", ".csv or .parquet"),
        ("a.png --out a.png/results.csv", "not a folder"),
        ("a.png --out folder.csv", "not a file"),
        ("a.png --out link.csv", "one of the inputs"),
        ("tables --out notes/../tables/a.parquet", "one of the inputs"),
        ("tables/a.parquet --out tables/a.parquet", "one of the inputs"),
    ],
)
def test_what_cannot_run_exits_with_2_and_writes_nothing(arguments, cause, capsys):
    put("notes/a.txt", b"x")
    Path("link.csv").symlink_to(put("a.png", pictures(1)[0]))
    Path("folder.csv").mkdir()
    image_table("tables/a.parquet", pictures(1))
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    assert main(["scan", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before


@pytest.mark.parametrize("name", ["results.csv", "results.parquet"])
@pytest.mark.parametrize(("failure", "code"), [(RuntimeError, 2), (SystemExit, 2), (KeyboardInterrupt, 130)])
def test_a_crash_is_no_verdict_and_keeps_the_old_file(name, failure, code, monkeypatch):
    main(["scan", put("a.png", pictures(1)[0]), "--out", f"out/{name}"])
    real, old = Detector.scan, Path("out", name).read_bytes()

    def fail_at_the_second_batch(self, images):
        if len(images) == 1:
            raise failure(1)
        return real(self, images)

    monkeypatch.setattr(Detector, "scan", fail_at_the_second_batch)
    assert main(["scan", image_table("a.parquet", noise(5)), "--out", f"out/{name}"]) == code
    assert {path.name for path in Path("out").iterdir()} == {name, f".{name}.journal"}
    assert Path("out", name).read_bytes() == old


@pytest.mark.parametrize(
    ("change", "scanned"),
    [("none", 2), ("cut short", 6), ("a file", 6), ("the detector", 10), ("the mode", 10)],
)
def test_a_killed_scan_goes_on_from_what_still_holds(change, scanned, detector, monkeypatch):
    names = [put(f"photos/{number}.png", image) for number, image in enumerate(pictures(10))]
    real, counts, command = Detector.scan, [], ["scan", "photos", "--probabilities", "--out"]

    def until_the_last_batch(self, images):
        counts.append(len(images))
        if counts == [4, 4, 2]:
            raise KeyboardInterrupt
        return real(self, images)

    monkeypatch.setattr(Detector, "scan", until_the_last_batch)
    assert main([*command, "a.csv"]) == 130
    journal = Path(".a.csv.journal/rows")
    assert journal.parent.stat().st_mode & 0o777 == 0o700
    if change == "cut short":
        journal.write_bytes(journal.read_bytes()[:-9])
    elif change == "a file":
        put(names[5], noise(1)[0])
    elif change == "the detector":
        bater.load("models/detector").recalibrate(pictures(40, 3), known_clean=True).save("models/detector")
    elif change == "the mode":
        journal.parent.chmod(0o777)
    before = sum(counts)
    main([*command, "a.csv"])
    assert sum(counts) - before == scanned
    main([*command, "b.csv"])
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes()
    assert journal.parent.exists() == (change == "the mode")


def test_results_inside_the_scanned_folder_are_not_scanned(clean):
    put("out/a.png", clean[0])
    for _ in range(2):
        code, rows = scan("out")
        assert (code, column(rows, "source")) == (0, ["out/a.png"])
        assert main(["scan", "out", "--out", "out/results.csv"]) == 0


def test_csv_keeps_text_as_text():
    names = ["=1+1.png", "+a.png", "-a.png", "@a.png", "\ta.png", "\ra.png", 'a,"b";=c\n.png']
    image = pictures(2)[1]
    assert main(["scan", "--out", "out.csv", "--", *(put(name, image) for name in names), "=gone"]) == 3
    with Path("out.csv").open(newline="", encoding="utf-8") as file:
        header, *rows, gone = csv.reader(file)
    assert header == COLUMNS
    assert [row[0] for row in rows] == [f"'{name}" for name in names[:-1]] + names[-1:]
    assert {(row[1], row[2], row[7]) for row in rows} == {("1", "'=middle", "")}
    assert gone[:7] == ["'=gone", "", "", "", "", "", "true"]


def test_the_terminal_gets_one_harmless_line_an_image(capsys):
    for number, name in enumerate(["\x1b[2J", "a\nb", "\u202egnp", "猫", "\x9b"]):
        put(f"in/{number}{name}.png", pictures(1)[0])
    assert main(["scan", "in", "gone\x07"]) == 3
    header, *lines = capsys.readouterr().out.splitlines()
    assert header.split() == COLUMNS
    shown = [r"in/0\x1b[2J.png", r"in/1a\nb.png", r"in/2\u202egnp.png", "in/3猫.png", r"in/4\x9b.png"]
    assert [line.split()[0] for line in lines] == [*shown, r"gone\x07"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf8(capsys):
    put(os.fsdecode(b"in/\xff.png"), pictures(1)[0])
    Path(image_table("a.parquet", pictures(1))).rename(os.fsdecode(b"in/\xff.z.parquet"))
    _, (image, table) = scan("in")
    assert (image["source"], image["label"]) == (r"in/\xff.png", 0)
    assert table["source"].startswith(r"in/\xff.z.parquet")
    assert main(["scan", "in"]) == main(["scan", "in", "--out", "out.csv"]) != 2
    assert r"in/\xff.png" in capsys.readouterr().out


def test_a_custom_network_comes_from_the_command_line(custom_detector_folder, capsys):
    arguments = [image_table("a.parquet", pictures(3)), "--detector", str(custom_detector_folder)]
    assert main(["scan", *arguments]) == 2
    assert "--network FILE.py:FUNCTION" in capsys.readouterr().err
    put("own.py", f"from {tiny.__name__} import Own\nprint('chatter')\n".encode())
    _, rows = scan(*arguments, "--network", "own.py:Own")
    assert column(rows, "class_name") == CLASSES
    assert not capsys.readouterr().out


def test_it_streams(detector):
    files = iter([Path(put("a.png", pictures(1)[0]))] * 100)
    assert len(next(stream.scan_files(detector, files))) == 4
    assert len(list(files)) == 96


def test_what_a_library_prints_stays_out_of_the_table(monkeypatch, capsys):
    monkeypatch.setattr(stream, "in_order", lambda work, shards, _: print("a host died") or map(work, shards))
    main(["scan", put("a.png", pictures(1)[0])])
    printed = capsys.readouterr()
    assert [line.split()[0] for line in printed.out.splitlines()] == ["source", "a.png"]
    assert "a host died" in printed.err


def test_a_closed_pipe_ends_it_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "bater", "scan", put("a.png", pictures(1)[0])]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert done.returncode == 2
    assert "Traceback" not in done.stderr
    assert "Broken" not in done.stderr


def test_12_bits_in_16_are_unreadable_without_a_white_level():
    grey = pictures(1)[0].astype(np.uint16)
    code, (dark, black, dim) = scan(
        put("dark.png", grey * 16), put("black.png", grey * 0), put("dim.png", grey * 64)
    )
    assert (code, dark["label"], dark["flagged"], black["error"], dim["error"]) == (3, None, True, None, None)
    assert "data.white_level to the value of white, such as 4095, or to 65535" in dark["error"]


def test_results_with_the_released_columns_are_not_scanned(clean):
    put("in/a.png", clean[0])
    scan("in")
    pq.write_table(pq.read_table("out/results.parquet").select(COLUMNS[:-2]), "in/earlier.parquet")
    assert column(scan("in")[1], "source") == ["in/a.png"]


def test_a_table_of_paths_says_so_in_each_row():
    _, rows = scan(hub_table("paths.parquet", [None, None]))
    assert ["x.png and no image bytes" in error for error in column(rows, "error")] == [True, True]
