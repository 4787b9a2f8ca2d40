"""The Python side of Troupe. A simulator that owns its loop needs only what is exported here."""

from .client import Client, End, Event, Refused, Start, Step

__all__ = ["Client", "End", "Event", "Refused", "Start", "Step"]
