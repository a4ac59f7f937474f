import zlib

import numpy as np
import pytest
from sklearn.datasets import load_sample_image

from sma.storage.codec import RangeCodec
from sma.storage.images import ImageTable
from sma.storage.state import state_bytes
from sma.storage.table import VectorTable
from tests.helpers import assert_same_state


def patches(shape, count=12):
    """Pieces of a photograph, then noise and a blank."""
    photo = load_sample_image("flower.jpg").transpose(2, 0, 1)[: int(np.prod(shape[:-2]))]
    cut = [photo[:, 20 * n :, 30 * n :][:, : shape[-2], : shape[-1]] for n in range(count - 2)]
    noise = np.random.default_rng(0).integers(256, size=cut[0].shape)
    return np.array([*cut, noise, 0 * noise], dtype=np.float32).reshape(count, -1)


@pytest.mark.parametrize("shape", [(3, 32, 32), (1, 9, 31), (17, 5), (1, 1, 1), (3, 70, 90)])
def test_coded_images_fade_and_come_back_exactly_as_plain_ones(shape):
    codec, images = RangeCodec(*shape), patches(shape)
    coded, plain = ImageTable(codec), VectorTable(codec)
    for limits in (8, np.arange(11) % 9, 1):
        for table in (coded, plain):
            if not len(table):
                table.add(images, 8)
                table.remove(np.array([3]))
            table.coarsen(limits)
        restored, mirrored = ImageTable(codec), ImageTable(codec)
        restored.restore(coded.state())
        rows = mirrored.append(len(coded), **{name: coded[name] for name in coded.stored})
        mirrored.unpack(rows, coded.packed(rows))
        for table in (coded, restored, mirrored):
            np.testing.assert_array_equal(table.vectors(), plain.vectors())
            assert table.nbytes == state_bytes(table.state()) == coded.nbytes
        assert_same_state(restored.state(), coded.state())
        assert coded.plane_sizes.max() <= plain.plane_bytes + 2


def test_a_photograph_takes_fewer_bytes_than_with_deflate():
    codec, rows = RangeCodec(3, 32, 32), np.arange(10)
    coded, plain = ImageTable(codec), VectorTable(codec)
    for table in (coded, plain):
        table.add(patches(codec.shape), 2)
    deflated = sum(len(zlib.compress(row, 9, wbits=-15)) for row in plain.packed(rows))
    assert sum(map(len, coded.packed(rows))) < 0.8 * deflated


RING = np.hypot(*np.indices((16, 16)) - 7).astype(np.float32).reshape(1, -1)
RING_CODE = bytes.fromhex(
    "0427387f889ab5eea9aa9c5bf89a60e231056fbcce854f952e9d1dfefa68e6bb8f337ddba469"
)


def test_a_stored_code_keeps_its_meaning():
    """This fails if the guesses, or the range coder's arithmetic, ever change."""
    table = ImageTable(RangeCodec(16, 16))
    table.unpack(table.append(1, bits=2), [RING_CODE])
    np.testing.assert_array_equal(table["_levels"] >> 6, np.rint(255 * RING / RING.max()) // 64)


@pytest.mark.parametrize(
    "damaged", [RING_CODE[:-1], RING_CODE + b"\0", b"", 2 * (b"\2" + 8 * b"\xff")]
)
def test_a_damaged_code_is_refused(damaged):
    table = ImageTable(RangeCodec(16, 16))
    with pytest.raises(ValueError, match="an image"):
        table.unpack(table.append(1, bits=2), [damaged])
