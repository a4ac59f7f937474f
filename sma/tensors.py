"""The public address of `group_means`."""

from sma._utils.arrays import group_means

__all__ = ["group_means"]
