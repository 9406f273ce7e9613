"""Scan large uploads, screenshots, fine patterns and animations, honest and attacked, of unseen photos.

    python -m benchmarks.production.uploads DETECTOR PHOTOS [KIND...]

The detector guards ImageNet's ResNet-18 behind `pipelines.opencv`. The attacks share no code with bater.
"""

import argparse
import io
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image, ImageDraw, ImageFont
from torch.nn.functional import cross_entropy, interpolate

import bater
from benchmarks.production import pipelines

SIDE, EPS, STEPS = 1440, 4 / 255, 10


@cache
def resnet() -> torch.nn.Module:
    return timm.create_model("resnet18.a1_in1k", pretrained=True).eval().requires_grad_(False)


def saved(image: Image.Image, kind: str = "PNG", **options: Any) -> bytes:
    image.save(file := io.BytesIO(), kind, **{"compress_level": 1} | options)
    return file.getvalue()


@torch.no_grad()
def label_of(image: Image.Image) -> int:
    """Return the production code's answer."""
    with NamedTemporaryFile() as file:
        image.convert("RGB").save(file.name, "BMP")
        return int(resnet()(torch.tensor(pipelines.opencv(file.name))[None]).argmax())


def pgd(image: Image.Image) -> Image.Image:
    """Attack through a bilinear resize that does not smooth, so only the pixels that it samples change."""
    clean, label = torch.tensor(np.array(image)).permute(2, 0, 1)[None] / 255, torch.tensor([label_of(image)])
    mean, std, change = (
        *torch.tensor([pipelines.MEAN, pipelines.STD])[..., None, None],
        torch.zeros_like(clean),
    )
    for _ in range(STEPS):
        inputs = interpolate((clean + change.requires_grad_()).clamp(0, 1), (224, 224), mode="bilinear")
        (slope,) = torch.autograd.grad(cross_entropy(resnet()((inputs - mean) / std), label), change)
        change = (change.detach() + EPS / 4 * slope.sign()).clamp(-EPS, EPS)
    return Image.fromarray(((clean + change).clamp(0, 1) * 255).round().byte()[0].permute(1, 2, 0).numpy())


class Uploads:
    """Makes one file of a kind at each call, or None where an attack fails."""

    def __init__(self, photos: list[Path]) -> None:
        self.photos, self.rng = photos, np.random.default_rng(0)

    def photo(self) -> Image.Image:
        return Image.open(self.photos[self.rng.integers(len(self.photos))]).convert("RGB")

    def mosaic(self) -> Image.Image:
        """Return one to five photos a side, enlarged if need be to fill the square."""
        canvas, step = Image.new("RGB", (SIDE, SIDE)), SIDE // int(self.rng.integers(1, 6))
        for top, left in np.ndindex(SIDE // step, SIDE // step):
            canvas.paste(self.photo().resize((step, step)), (left * step, top * step))
        return canvas

    def honest_mosaic(self) -> bytes:
        return saved(self.mosaic())

    def screenshot(self) -> bytes:
        rng = self.rng
        paper, ink = [("white", "black"), ("#202124", "#e8eaed")][int(rng.random() < 0.3)]
        width, height = [(1440, 900), (1920, 1080), (1080, 2340)][rng.integers(3)]
        draw = ImageDraw.Draw(page := Image.new("RGB", (width, height), paper))
        font = ImageFont.load_default(size := int(rng.integers(13, 32)))
        draw.rectangle((0, 0, width, 70), tuple(rng.integers(256, size=3)))
        for top in range(100, height, size * 3 // 2):
            letters = rng.choice(list("etaoinshrdlucmfw    "), rng.integers(0, 2 * width // size))
            draw.text((40, top), "".join(letters), ink, font)
        side = int(rng.uniform(0.3, 0.9) * min(width, height))
        place = int(rng.integers(width - side)), int(rng.integers(height - side))
        page.paste(self.photo().resize((side, side)), place)
        return saved(page)

    def fine_pattern(self) -> bytes:
        """Return a large photo under stripes or checks with a period of 2 to 12 pixels, as cloth has."""
        rng, (down, across) = self.rng, np.ogrid[:SIDE, :SIDE]
        angle, period = rng.choice([0, rng.uniform(0, np.pi)]), rng.uniform(2, 12)
        waves = [
            np.sign(np.sin((down * np.cos(turn) + across * np.sin(turn)) * 2 * np.pi / period + 0.1))
            for turn in (angle, angle + np.pi / 2)[: rng.integers(1, 3)]
        ]
        shade = 1 - rng.uniform(0.05, 0.35) * (1 + np.prod(waves, 0))
        return saved(
            Image.fromarray((np.array(self.photo().resize((SIDE, SIDE))) * shade[..., None]).astype("u1"))
        )

    def sampled_pgd(self) -> bytes | None:
        attacked = pgd(clean := self.mosaic())
        return saved(attacked) if label_of(attacked) != label_of(clean) else None

    def hidden_picture(self) -> bytes | None:
        """Write another photo into the 2 x 2 pixels that each of the model's pixels is made from."""
        pixels, hidden = np.array(clean := self.mosaic()), self.photo().resize((224, 224))
        first = ((np.arange(224) + 0.5) * SIDE / 224 - 0.5).astype(int)
        for down, across in np.ndindex(2, 2):
            pixels[np.ix_(first + down, first + across)] = hidden
        attacked = Image.fromarray(pixels)
        return saved(attacked) if label_of(attacked) == label_of(hidden) != label_of(clean) else None

    def frames(self, slides: bool) -> list[Image.Image]:
        """Return 4 to 32 frames: different photos, or a pan across one."""
        photo, count = self.photo(), round(2 ** self.rng.uniform(2, 5))
        pan = (photo.crop((at, at, at + 256, at + 256)) for at in np.linspace(0, 43, count).round().tolist())
        return [self.photo() for _ in range(count)] if slides else list(pan)

    def animation(self, slides: bool, dithered: bool, attacked: bool = False) -> bytes | None:
        def in_256_colours(frame: Image.Image) -> Image.Image:
            palette = frame.quantize()
            return frame.quantize(palette=palette) if dithered else palette

        frames = self.frames(slides)
        stored, place = list(map(in_256_colours, frames)), self.rng.integers(len(frames))
        if attacked:
            honest, stored[place] = stored[place], in_256_colours(pgd(frames[place]))
            if label_of(stored[place]) in (label_of(honest), label_of(frames[place])):
                return None
        return saved(stored[0], "GIF", save_all=True, append_images=stored[1:])

    def files(self, kind: str) -> Iterator[bytes]:
        """Yield files of this kind without end."""
        of_frames = partial(self.animation, *(word in kind for word in ("slides", "dithered", "attacked")))
        while True:
            if file := (of_frames if kind.endswith("gif") else getattr(self, kind))():
                yield file


KINDS = ["honest_mosaic", "screenshot", "fine_pattern", "sampled_pgd", "hidden_picture"]
KINDS += [
    f"{kind}_gif" for kind in ("pan", "slides", "dithered_pan", "attacked_pan", "attacked_dithered_pan")
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("detector", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("kinds", nargs="*", default=KINDS)
    parser.add_argument("--files", type=int, default=60, help="of each kind")
    args = parser.parse_args()
    detector = bater.load(args.detector)
    for kind in args.kinds:
        files = Uploads(sorted(args.photos.iterdir())).files(kind)
        reasons = Counter(detector.scan(detector.read([next(files)])).reason[0] for _ in range(args.files))
        print(
            f"{kind}: {args.files - reasons.pop('', 0)} of {args.files} flagged, by {dict(reasons)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
