"""Benchmarks: arrays, dealt into streams of tasks."""

from sma.benchmarks.build import StreamSettings, build_stream
from sma.benchmarks.catalogue import BENCHMARKS, Benchmark
from sma.benchmarks.stream import Stream, Task

__all__ = ["BENCHMARKS", "Benchmark", "Stream", "StreamSettings", "Task", "build_stream"]
