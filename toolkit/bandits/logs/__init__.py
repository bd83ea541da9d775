"""Readers of real logs. Each validates every value and returns a `Log`."""

from toolkit.bandits.logs.frame import from_frame

__all__ = ["from_frame"]
