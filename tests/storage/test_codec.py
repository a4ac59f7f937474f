import faiss
import numpy as np
import pytest

from sma.storage.codec import RangeCodec, RotatedCodec, distortion, truncate

# The least mean squared error that any scalar quantiser has on a Gaussian (Max 1960).
LLOYD_MAX = {1: 0.3634, 2: 0.1175, 3: 0.03454, 4: 0.009497, 5: 0.002499}


def restored(codec, vectors, bits):
    return codec.decode(codec.encode(vectors, np.full(len(vectors), bits)))


def relative_error(vectors, approximations):
    return np.square(vectors - approximations).sum() / np.square(vectors).sum()


@pytest.mark.parametrize("bits", LLOYD_MAX)
def test_skewed_vectors_lose_about_as_little_as_gaussian_ones_can(bits):
    vectors = np.random.default_rng(0).exponential(size=(200, 384)).astype(np.float32) ** 2
    error = relative_error(vectors, restored(RotatedCodec(384), vectors, bits))
    assert error == pytest.approx(LLOYD_MAX[bits], rel=0.12)
    assert error == pytest.approx(distortion(np.array(bits)), rel=0.05)


def test_one_bit_loses_no_more_than_rabitq():
    vectors = np.random.default_rng(0).normal(size=(200, 128)).astype(np.float32)
    peer = faiss.IndexRaBitQ(128)
    peer.train(vectors)
    theirs = relative_error(vectors, peer.sa_decode(peer.sa_encode(vectors)))
    assert relative_error(vectors, restored(RotatedCodec(128), vectors, 1)) <= theirs


@pytest.mark.parametrize("codec", [RotatedCodec(37), RangeCodec(37)])
@pytest.mark.parametrize("bits", range(1, 8))
def test_dropping_bits_gives_the_coarser_code(codec, bits):
    vectors = np.random.default_rng(0).normal(size=(20, 37)).astype(np.float32)
    fine, coarse = (codec.encode(vectors, np.full(20, b)).levels for b in (8, bits))
    np.testing.assert_array_equal(truncate(fine, np.full(20, bits)), coarse)


@pytest.mark.parametrize("width", [1, 2, 7, 100])
@pytest.mark.parametrize("scale", [0, 1e-12, 1, 1e12])
def test_any_width_and_scale_survive_eight_bits(width, scale):
    vectors = scale * np.random.default_rng(0).normal(size=(9, width)).astype(np.float32)
    np.testing.assert_allclose(
        restored(RotatedCodec(width), vectors, 8), vectors, atol=0.05 * scale
    )


def test_coding_again_does_not_shrink_a_vector():
    codec = RotatedCodec(64)
    once = restored(codec, np.random.default_rng(0).normal(size=(5, 64)), 1)
    np.testing.assert_allclose(restored(codec, once, 1), once, atol=1e-5)


def test_pixels_are_exact_in_eight_bits_and_black_or_white_in_one():
    pixels = np.array([[0, 1, 127, 128, 254, 255]], dtype=np.float32) / 255
    np.testing.assert_allclose(restored(RangeCodec(6), pixels, 8), pixels, atol=1e-7)
    assert restored(RangeCodec(6), pixels, 1).tolist() == [[0, 0, 0, 1, 1, 1]]
