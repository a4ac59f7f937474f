"""Benchmarks: arrays, dealt into streams of tasks."""

from sma.benchmarks.build import StreamSettings, build_stream
from sma.benchmarks.catalogue import BENCHMARKS, Benchmark
from sma.benchmarks.stream import Stream, Task
from sma.data.dataset import Dataset, Examples, hold_out

__all__ = [
    "BENCHMARKS",
    "Benchmark",
    "Dataset",
    "Examples",
    "Stream",
    "StreamSettings",
    "Task",
    "build_stream",
    "hold_out",
]
