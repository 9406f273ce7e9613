"""Harmless uploads that are no plain photos, made from photos with Pillow alone."""

import random
from collections.abc import Callable
from io import BytesIO

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageFont, ImageOps

_WORDS = "look at this my new one today best ever sale only here when you finally see it monday".split()  # noqa: SIM905


def _words(rng: random.Random, count: int) -> str:
    return " ".join(rng.choices(_WORDS, k=count))


def screenshot(photo: Image.Image, rng: random.Random) -> Image.Image:
    """The photo as a post in an app, in a light or a dark theme."""
    paper, ink = rng.choice([("white", "black"), ("#15202b", "white")])
    page = Image.new("RGB", (photo.width * 5 // 4, photo.height * 8 // 5), paper)
    draw, line, left = ImageDraw.Draw(page), photo.height // 12, photo.width // 8
    font, accent = ImageFont.load_default(line * 3 // 4), rng.choice(["#1d9bf0", "#e1306c", "#25d366"])
    draw.rectangle((0, 0, page.width, line), accent)
    draw.ellipse((left, 2 * line, left + line, 3 * line), accent)
    draw.text((left + 1.3 * line, 2 * line), _words(rng, 2), ink, font)
    page.paste(photo, (left, line * 7 // 2))
    for row in (4, 5, 6):
        draw.text((left, photo.height + row * line), _words(rng, 6), ink, font)
    return page


def text_overlay(photo: Image.Image, rng: random.Random) -> Image.Image:
    """Two lines of outlined capitals, as on a meme or an advertisement."""
    draw, size = ImageDraw.Draw(photo := photo.copy()), photo.height // 9
    font, colour = ImageFont.load_default(size), rng.choice(["white", "white", "yellow", "red"])
    for height in (0.15, 0.85):
        place = photo.width / 2, photo.height * height
        draw.text(
            place, _words(rng, 3).upper(), colour, font, "mm", stroke_width=size // 12, stroke_fill="black"
        )
    return photo


def cartoon(photo: Image.Image, rng: random.Random) -> Image.Image:
    """Flat areas of a few colours, with black outlines."""
    flat = photo.filter(ImageFilter.MedianFilter(5))
    edges = flat.convert("L").filter(ImageFilter.FIND_EDGES).point(lambda value: 255 * (value < 40))
    colours = flat.quantize(rng.randint(8, 16), dither=Image.Dither.NONE).convert("RGB")
    return ImageChops.multiply(colours, edges.convert("RGB"))


def sketch(photo: Image.Image, rng: random.Random) -> Image.Image:
    """A pencil drawing: the grey photo over its own blur."""
    grey = ImageOps.grayscale(photo)
    blurred = np.asarray(grey.filter(ImageFilter.GaussianBlur(rng.uniform(3, 8))), float)
    return Image.fromarray((255 * (np.asarray(grey) + 1.0) / (blurred + 1)).clip(0, 255).astype(np.uint8))


def heavy_compression(photo: Image.Image, rng: random.Random) -> Image.Image:
    photo.save(file := BytesIO(), "JPEG", quality=rng.randint(10, 25))
    return Image.open(file)


UNUSUAL: dict[str, Callable[[Image.Image, random.Random], Image.Image]] = {
    each.__name__: each for each in (screenshot, text_overlay, cartoon, sketch, heavy_compression)
}
