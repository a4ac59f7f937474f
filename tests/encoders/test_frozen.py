import numpy as np
import pytest

from sma import SMAError, SyntheticMemory
from sma._utils.files import cache_folder
from sma.encoders.frozen import build_encoder, encode_cached

CPU = "cpu"


def texts(*strings):
    return np.array(strings, dtype=object)


def test_hashing_sees_shared_words_in_any_script():
    vectors = build_encoder("hashing", CPU)(
        texts("Lost CARD", "lost card", "rainy", "下雨", "雨天", "")
    )
    similarity = vectors @ vectors.T
    assert similarity[0, 1] == pytest.approx(1)
    assert abs(similarity[0, 2]) < 0.15 < similarity[3, 4]
    assert not vectors[5].any()


def test_the_default_text_model_knows_meaning_and_loads_from_a_folder(tmp_path):
    memory = SyntheticMemory()
    memory.observe(["my card has not arrived", "will it rain today"], ["bank", "weather"])
    assert memory.predict(["do I need an umbrella", "lost my visa"]).tolist() == ["weather", "bank"]

    memory._backend.intake.encoder.checkpoint.loaded.save(str(tmp_path))
    copy = build_encoder(f"text:{tmp_path}", CPU)
    np.testing.assert_allclose(
        copy(texts("a")), memory._backend.intake.encoder(texts("a")), atol=1e-5
    )
    before = copy.fingerprint
    (tmp_path / "modules.json").write_text("[]")
    assert build_encoder(f"text:{tmp_path}", CPU).fingerprint != before


def test_a_model_that_cannot_be_loaded_names_the_offline_option(tmp_path):
    with pytest.raises(SMAError, match=r"Could not load the model .* encoder=hashing"):
        SyntheticMemory(encoder=f"text:{tmp_path}/absent").observe(["text"], [0])


def test_the_cache_goes_by_model_and_content_and_mends_itself():
    runs = []

    def encode(name, inputs):
        track = lambda chunks: runs.append(name) or chunks  # noqa: E731
        return encode_cached(build_encoder(name, CPU), inputs, track)

    first = encode("hashing:8", texts("a b", "c"))
    np.testing.assert_array_equal(encode("hashing:8", texts("a b", "c")), first)
    assert len(runs) == 1
    encode("hashing:8", texts("a", "b c"))
    assert encode("hashing:9", texts("a b", "c")).shape == (2, 9)
    for path in (cache_folder() / "embeddings").iterdir():
        path.write_bytes(path.read_bytes()[:-3])
    np.testing.assert_array_equal(encode("hashing:8", texts("a b", "c")), first)
    assert len(runs) == 4
