import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bater.core.errors import InputError
from bater.settings import DataSettings, parse_settings, require_resolvable
from bater.workflow import presets
from bater.workflow.choices import PHOTO_PRESET, choose, describe_data
from tests.project.conftest import pixels, write_folders, write_npz


@pytest.mark.parametrize(
    ("images", "preset", "shape"),
    [
        (pixels(60, (20, 28)), presets.BASE, (1, 20, 28)),
        (pixels(60, (8, 8, 1)).repeat(3, axis=3), presets.BASE, (1, 16, 16)),
        (pixels(60, (24, 24, 3)), PHOTO_PRESET, (3, 32, 32)),
        (pixels(60, (70, 90)), PHOTO_PRESET, (1, 64, 64)),
        (pixels(60, (70, 90, 3)), PHOTO_PRESET, (3, 64, 64)),
    ],
)
def test_the_network_follows_the_pictures(images, preset, shape):
    values = choose(write_npz("set.npz", images)).values
    data = parse_settings(values).data
    assert (data.name, data.shape, data.classes) == ("custom", shape, [])
    assert values["witness"]["name"] == "none"
    assert values | {"data": None, "witness": None} == presets.values(preset) | {
        "data": None,
        "witness": None,
    }


def test_the_shares_follow_the_count():
    base = parse_settings(presets.values(presets.BASE))
    tiny, small, large = (
        parse_settings(choose(write_npz("set.npz", pixels(count, (5, 5)))).values).data
        for count in (70, 600, 20_000)
    )
    require_resolvable(base.detector.fpr, tiny.calibration)
    assert small.calibration == round(600 * base.data.holdout) // 3
    assert small.fit_share > base.data.fit_share
    assert (large.calibration, large.fit_share) == (base.data.calibration, base.data.fit_share)


def test_the_number_asked_for_is_enough():
    with pytest.raises(InputError, match="too few images") as refusal:
        choose(write_npz("set.npz", pixels(10, (5, 5))))
    asked = int(re.search(r"at least (\d+) images", str(refusal.value))[1])
    choose(write_npz("set.npz", pixels(asked, (5, 5))))


def test_a_small_test_split_is_named():
    images, labels = pixels(200, (5, 5)), np.arange(200) % 2
    np.savez("set.npz", x_train=images, y_train=labels, x_test=images[:6], y_test=labels[:6])
    with pytest.raises(InputError, match="test or val split"):
        choose(Path("set.npz"))


def test_a_broken_file_is_left_to_prepare_and_a_thin_class_is_named():
    root = write_folders("set")
    (root / "a" / "0.png").write_text("broken")
    choose(root)
    (root / "lonely").mkdir()
    (root / "b" / "1.png").rename(root / "lonely" / "1.png")
    with pytest.raises(InputError, match="'lonely' has 1"):
        choose(root)


def test_the_classes_the_splits_and_dark_images_are_told_of():
    for split, count in {"training_set": 20, "test_set": 40}.items():
        for number, image in enumerate(pixels(count, (8, 8))):
            (folder := Path("set", split, ["cat", "dog"][number % 2])).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image.astype(np.uint16) * 4).save(folder / f"{number}.png")
    classes, splits, warning = choose(Path("set")).notes[1:4]
    assert classes == "Classes (2): cat, dog."
    assert splits == "Splits in the data: training_set (20, for training), test_set (40, held out)."
    assert "data.white_level to the value of white, such as 1023" in warning
    assert describe_data(Path("set"), DataSettings()) == [classes, splits]
    assert "the run will stop" in describe_data(Path("set"), DataSettings(classes=["cat", "owl"]))[0]
