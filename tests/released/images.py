"""The generated images behind the frozen verdicts. Do not edit: the verdicts depend on every pixel."""

import io

import numpy as np
from PIL import Image

_TINTS = np.array([[150, 110, 110], [110, 150, 110], [110, 110, 150]])


def bars(count, seed):
    """Grey images of 16 x 16 pixels. Image i is of class i % 3, which is where a bright bar lies."""
    images = np.random.RandomState(seed).randint(0, 80, (count, 16, 16)).astype(np.uint8)
    for label in range(3):
        images[label::3, 2 + 4 * label : 6 + 4 * label] += 160
    return list(images)


def tints(count, seed):
    """Smooth colour images of two sizes. Image i is of class i % 3, which is its tint."""
    rng = np.random.RandomState(seed)
    coarse = [(_TINTS[number % 3] + rng.randint(-30, 30, (5, 5, 3))) for number in range(count)]
    return [
        np.asarray(Image.fromarray(each.astype(np.uint8)).resize([(50, 40), (40, 56)][number % 2]))
        for number, each in enumerate(coarse)
    ]


def png(image):
    Image.fromarray(image).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def files_to_scan(generate):
    """PNG files of 6 clean images, then of 6 that are blended with another class and have noise added."""
    images, rng = generate(18, seed=7), np.random.RandomState(8)
    blends = [
        (images[number] / 2 + images[number + 2] / 2 + rng.choice([-40, 40], images[number].shape))
        for number in range(6, 12)
    ]
    return [png(image) for image in images[:6] + [each.clip(0, 255).astype(np.uint8) for each in blends]]
