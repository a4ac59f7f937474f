import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from sma._utils.files import data_folder
from sma.data.dataset import Dataset, Examples, hold_out


def blobs(labels=6, each=40, width=16, noise=0.3, seed=0):
    """Clusters in label order. Every seed has the same centres, and its own points."""
    centres = np.random.default_rng(99).normal(size=(labels, width))
    targets = np.repeat(np.arange(labels), each)
    points = centres[targets] + noise * np.random.default_rng(seed).normal(
        size=(len(targets), width)
    )
    return points.astype(np.float32), targets


def blob_dataset():
    train, test = (Examples(*blobs(11, each, noise=1.2, seed=each)) for each in (60, 20))
    return Dataset(
        train, test, hold_out(train.labels, 0.2), {str(n): str(n % 2) for n in range(11)}
    )


def assert_same_state(left, right):
    assert left.keys() == right.keys()
    for name in left:
        np.testing.assert_array_equal(left[name], right[name], err_msg=name, strict=True)


def needs_data(*folders):
    missing = [folder for folder in folders if not (data_folder() / folder).is_dir()]
    return pytest.mark.skipif(bool(missing), reason=f"no {', '.join(missing)} under SMA_DATA")


def daily(texts):
    """A user's messages, one at noon on each day from 1 January 2025."""
    start = datetime(2025, 1, 1, 12)
    return [
        {"role": "user", "content": text, "time": (start + timedelta(day)).isoformat()}
        for day, text in enumerate(texts)
    ]


def bars(count=100, shape=(1, 16, 16), seed=0):
    """Images of one bar anywhere, flat, upright or slanted by label, which raw pixels confuse."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 4
    images, along = np.zeros((count, *shape), dtype=np.float32), np.arange(-2, 3)
    for image, label in zip(images, labels, strict=True):
        row, column = random.integers(2, np.array(shape[-2:]) - 2)
        down, across = [(0, 1), (1, 0), (1, 1), (1, -1)][label]
        image[..., row + down * along, column + across * along] = random.uniform(0.6, 1, 5)
    return images, labels


def completion(text, finish="stop"):
    """The body of a chat API's reply."""
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish}
    return json.dumps({"choices": [choice]}).encode()


def long_talk():
    """426 messages with an assistant, in which many facts change. They are made from templates."""
    lines = (Path(__file__).parent / "dialogue/talk.txt").read_text().splitlines()
    return [
        {"role": role, "content": text, "time": datetime.fromisoformat(time), "name": None}
        for time, role, text in (line.split(" ", 2) for line in lines)
    ]
