import struct
import zlib
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from sma import SMAError

RAMP = np.linspace(0, 1, 1024).reshape(32, 32)


@pytest.fixture
def folder(read, tmp_path):
    def call(name, *arrays, **options):
        (tmp_path / name / "a").mkdir(parents=True)
        for number, array in enumerate(arrays):
            Image.fromarray(array).save(tmp_path / name / f"a/{number}.tif")
        return read(None, name, **options)

    return call


@pytest.mark.parametrize(
    ("low", "high", "kind"),
    [
        (0, 120, np.uint16),
        (0, 4095, np.uint16),
        (29_000, 30_000, np.uint16),
        (-1000, 2000, np.int32),
        (0, 0.001, np.float32),
        (0, 700, np.float32),
    ],
)
def test_deep_images_keep_their_greys_and_one_scale(folder, low, high, kind):
    bright, dim = ((low + share * RAMP * (high - low)).astype(kind) for share in (1, 0.25))
    first = folder("first", bright, dim)
    assert len(np.unique(first.images[0])) > 115
    spans = np.ptp(first.images, axis=(1, 2, 3))
    assert spans[0] / spans[1] == pytest.approx(4, rel=0.1)
    later = folder("later", dim, layout=first.layout, labelled=False)
    np.testing.assert_array_equal(later.images[0], first.images[1])


def test_dim_colours_of_16_bits_are_not_black(read):
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    row = b"\0" + struct.pack(">6H", *[1023, 200, 0] * 2)
    parts = b"IHDR" + struct.pack(">2I5B", 2, 2, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(row * 2)
    png = b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [*parts, b"IEND"]))
    assert read(png, "a.png", labelled=False).images[0, :, 0, 0].tolist() == [255, 50, 0]


def test_colours_that_pillow_would_garble_are_refused(read, tmp_path):
    Image.new("RGB", (2, 2)).save(path := tmp_path / "a.tif")
    interleaved, in_planes = (struct.pack("<HHII", 284, 3, 1, value) for value in (1, 2))
    deep = path.read_bytes().replace(b"\x08\0" * 3, b"\x10\0" * 3)
    path.write_bytes(deep.replace(interleaved, in_planes))
    with pytest.raises(SMAError, match="16-bit colours in planes"):
        read(None, "a.tif", labelled=False)


def test_a_hot_pixel_does_not_darken_the_set(folder):
    image = (4095 * RAMP).astype(np.uint16)
    image[5, 5] = 65535
    assert folder("first", image).layout.greys == {"integers": [0, 4095]}


def test_white_can_be_given_and_what_goes_beyond_it_is_said(folder):
    image = np.full((8, 8), 200, np.uint16)
    layout = (first := folder("first", image, white=1000)).layout
    assert first.images.max() == 51
    with pytest.warns(UserWarning, match="0 to 1000.*data.white="):
        folder("later", 10 * image, layout=layout)


def test_a_memory_of_the_first_release_scales_each_image_by_its_type(folder):
    arrays = np.full((8, 8), 4095, np.uint16), np.full((8, 8), 51, np.float32)
    layout = replace(folder("first", *arrays).layout, greys=None)
    assert folder("later", *arrays, layout=layout).images[:, 0, 0, 0].tolist() == [16, 51]
