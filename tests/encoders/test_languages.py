"""The texts here are model-written."""

import warnings

import pandas as pd
import pytest

from sma import SyntheticMemory
from sma.encoders.checkpoints import Checkpoint
from sma.encoders.pretrained import MULTILINGUAL_ENCODER, text_encoder_for

ENGLISH = ["my dog will not eat", "the engine makes a noise", "how long do I boil rice"]
CHINESE = ["我的狗不吃东西", "发动机有异响", "米饭要煮多久"]
RELATED = ["小猫生病了", "汽车轮胎漏气", "怎么做红烧肉"]
LABELS = ["pets", "cars", "food"]


@pytest.mark.parametrize(
    "texts",
    [
        CHINESE,
        ["猫"],
        ["iPhone 15 の画面が割れました"],
        ["где моя карта"],
        ["Ich habe gestern meine Karte verloren und brauche eine neue."],
        ["perdi mi tarjeta", "quiero cancelar", "no funciona", "necesito ayuda"],
        [
            "chien",
            "chat",
            "pomme",
            "voiture",
            "maison",
            "fromage",
            "cheval",
            "oiseau",
            "poisson",
            "fenêtre",
        ],
        [*ENGLISH, "Je voudrais savoir pourquoi ma commande n'est pas encore arrivée."],
    ],
)
def test_other_languages_get_the_multilingual_model(texts):
    assert text_encoder_for(texts) == MULTILINGUAL_ENCODER


@pytest.mark.parametrize(
    "texts",
    [
        ENGLISH,
        ["", "👍", "42"],
        ["ok"],
        ["pls halp asap", "u there m8", "lol omg"],
        ["kubectl get pods", "nginx 502 upstream timeout", "sudo apt install vim"],
        ["Diabetes mellitus", "Pemphigus vulgaris", "Spina bifida occulta", "5 µg β-carotene"],
        ["Zoë sent her résumé to the café", "I ordered chili con carne"],
        [*(f"where is parcel {n}" for n in range(30)), "你好"],
    ],
)
def test_odd_english_stays_english(texts):
    assert text_encoder_for(texts) == "text"


def framed(texts):
    return pd.DataFrame({"text": texts})


@pytest.fixture(scope="module")
def loaded_once():
    """The multilingual model takes seconds to load."""
    models, load = {}, Checkpoint.loaded.func

    def loaded(checkpoint):
        if checkpoint.name not in models:
            models[checkpoint.name] = load(checkpoint)
        return models[checkpoint.name]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoint, "loaded", property(loaded))
        yield


@pytest.mark.slow
@pytest.mark.usefixtures("loaded_once")
@pytest.mark.parametrize("form", [list, framed])
def test_chinese_is_understood_and_stays_so_in_a_saved_memory(tmp_path, form):
    (memory := SyntheticMemory()).observe(form(CHINESE), LABELS)
    memory.save(tmp_path / "m.sma")
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert SyntheticMemory.load(tmp_path / "m.sma").predict(form(RELATED)).tolist() == LABELS


@pytest.mark.slow
def test_the_english_model_says_what_it_cannot_read():
    with warnings.catch_warnings(action="error", category=UserWarning):
        (memory := SyntheticMemory()).observe(ENGLISH, LABELS)
    with pytest.warns(UserWarning, match=f"only English.*{CHINESE[0]}.*multilingual"):
        memory.predict([*ENGLISH, CHINESE[0]])
