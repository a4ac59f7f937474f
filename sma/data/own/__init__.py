"""Users' own files. Every command reads them through `read_records`."""

from sma.data.own.records import read_records
from sma.data.own.sheet import FileOptions

__all__ = ["FileOptions", "read_records"]
