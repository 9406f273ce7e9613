"""The same labelled images, written in each layout without the code under test."""

import gzip
import io
import json
import pickle
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from bater.runtime.preprocess import prepare_image

NAMES = ["ant", "bee", "cow"]


def toy(count=12, shape=(6, 5), classes=3, seed=0):
    """Channels-last images, and labels that take turns."""
    images = np.random.default_rng(seed).integers(256, size=(count, *shape), dtype=np.uint8)
    return images, np.arange(count) % classes


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=0)
    return file.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def write_folders(root, images, labels, names=NAMES):
    for row, (pixels, label) in enumerate(zip(images, labels, strict=True)):
        write(root / names[label] / f"{row:05}.png", png(pixels))


def write_parquet(path, images, labels, names=NAMES, columns=("image", "label")):
    cells = [{"bytes": png(pixels), "path": None} for pixels in images]
    table = pa.table(dict(zip(columns, (cells, labels), strict=True)))
    if names:
        features = {columns[0]: {"_type": "Image"}, columns[1]: {"names": names, "_type": "ClassLabel"}}
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, use_dictionary=False, write_batch_size=16, data_page_size=1 << 16)


def idx(values):
    return (
        struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape)
        + values.astype(np.uint8).tobytes()
    )


def write_idx(root, split, images, labels, suffix=""):
    for name, values in (("images-idx3", images), ("labels-idx1", labels)):
        write(
            root / f"{split}-{name}-ubyte{suffix}", gzip.compress(idx(values), 0) if suffix else idx(values)
        )


def write_cifar(root, train, test, names=NAMES, protocol=2, order="C"):
    write(root / "batches.meta", pickle.dumps({"label_names": names}, protocol))
    pieces = zip(*(np.array_split(values, 5) for values in train), strict=True)
    batches = {f"data_batch_{number}": piece for number, piece in enumerate(pieces, 1)}
    for name, (images, labels) in {**batches, "test_batch": test}.items():
        data = np.array(images.transpose(0, 3, 1, 2).reshape(len(images), -1), order=order)
        write(root / name, pickle.dumps({"data": data, "labels": labels.tolist()}, protocol))


def contents(source, shape=(1, 6, 5)):
    """Each image of a source, as whether it is held out, its class and its pixels."""
    return [
        (part.held_out, label, prepare_image(picture, shape).tobytes())
        for part in source.parts
        for label, (_, picture) in zip(part.labels, part.pictures(), strict=True)
    ]


def expected(images, labels, names=NAMES, held_out=False):
    return [
        (held_out, str(names[label]), np.atleast_3d(pixels).transpose(2, 0, 1).tobytes())
        for pixels, label in zip(images, labels, strict=True)
    ]
