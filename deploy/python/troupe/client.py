"""For a simulator that owns its loop. docs/simulators.md describes the protocol."""

import hmac
import json
import os
import socket
import ssl
import struct
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space

from . import framing
from .envs.spaces import USUAL_ENTITIES, action_codec, observation_codec

MAGIC = b"TROUPSIM"
VERSION = 1
OPENING = struct.Struct("<8sI32s")
EVENT = struct.Struct("<QIf")


class Refused(Exception):
    """The trainer will not take this client or its last request, and has closed the connection."""


@dataclass
class Start:
    """An episode begins. Its number is any that none of this client's open episodes has."""

    episode: int
    observation: Any
    mask: Any = None


@dataclass
class Step:
    """What the episode's last action led to."""

    episode: int
    observation: Any
    reward: float
    mask: Any = None


@dataclass
class End:
    """Its true last observation. It is `terminated` if nothing more could be earned, not just stopped."""

    episode: int
    observation: Any
    reward: float
    terminated: bool
    mask: Any = None


Event = Start | Step | End


class Client:
    """One connection, for one thread. After a `ConnectionError` its episodes are gone: make a new one."""

    def __init__(
        self,
        address: str,
        observation_space: Space[Any],
        action_space: Space[Any],
        *,
        masked: bool = False,
        secret: str | None = None,
        connect_seconds: float = 30,
        kind: str = "",
        tls: ssl.SSLContext | None = None,
        max_entities: int = USUAL_ENTITIES,
    ) -> None:
        """Keeps trying `HOST:PORT` for `connect_seconds`. The secret is `TROUPE_SECRET` by default.

        `kind` is one of `env.kinds`, and is needed only where two have the same spaces. For a trainer with
        `env.tls`, give a context such as `ssl.create_default_context(cafile="ca.crt")`.
        A Sequence holds up to `max_entities`, as in the trainer's `env.observation`.
        """
        self._observation = observation_codec(observation_space, limit=max_entities)
        self._action = action_codec(action_space)
        self._mask_size = self._action.choices if masked else 0
        key = (
            (os.environ.get("TROUPE_SECRET", "") if secret is None else secret).removeprefix("\ufeff").strip()
        )
        if not key:
            raise Refused("there is no secret: set TROUPE_SECRET, or pass one")
        spaces = {
            "observation": self._observation.description,
            "shaped_observation": self._observation.shaped,
            "action": self._action.description,
            "masked": masked,
            "kind": kind,
        }
        self._connection = connect(address, connect_seconds)
        try:
            if tls:
                self._connection = encrypt(self._connection, tls, address)
            self._prove(key.encode())
            self._ask(json.dumps(spaces).encode())
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Episodes that are still open are truncated."""
        self._connection.close()

    def exchange(self, events: Iterable[Event]) -> dict[int, Any]:
        """Reports at most one event for each episode, and returns the actions of those that go on.

        It blocks while the learner has all the steps that it can take.
        """
        parts, asking = [], []
        for event in events:
            observation = np.empty(self._observation.size, self._observation.dtype)
            self._observation.write(event.observation, observation)
            mask = np.ones(self._mask_size, np.uint8)
            if event.mask is not None:
                self._action.write_mask(event.mask, mask)
            kind = (
                0
                if isinstance(event, Start)
                else 1
                if isinstance(event, Step)
                else 2
                if event.terminated
                else 3
            )
            reward = 0 if isinstance(event, Start) else event.reward
            parts += [EVENT.pack(event.episode, kind, reward), observation.tobytes(), mask.tobytes()]
            asking += [event.episode] if kind < 2 else []
        actions = np.frombuffer(self._ask(*parts), np.float32).reshape(len(asking), self._action.size)
        return {episode: self._action.read(row) for episode, row in zip(asking, actions, strict=True)}

    def _ask(self, *parts: bytes) -> bytes:
        try:
            framing.send(self._connection, *parts)
            reply = bytes(framing.receive(self._connection))
        except ssl.SSLError as error:
            raise ConnectionResetError("Troupe has closed the connection") from error
        if not reply.startswith(framing.OK):
            raise Refused(reply[1:].decode(errors="replace"))
        return reply[1:]

    def _prove(self, key: bytes) -> None:
        own = OPENING.pack(MAGIC, VERSION, os.urandom(32))
        self._connection.sendall(own)
        theirs = bytes(framing.receive_exactly(self._connection, OPENING.size))
        magic, version, _ = OPENING.unpack(theirs)
        if magic != MAGIC:
            raise Refused("that port does not serve simulators")
        if version != VERSION:
            raise Refused(f"the trainer speaks protocol version {version}, and this client speaks {VERSION}")
        self._connection.sendall(hmac.digest(key, b"simulator" + own + theirs, "sha256"))
        proof = framing.receive_exactly(self._connection, 32)
        if not hmac.compare_digest(proof, hmac.digest(key, b"trainer" + own + theirs, "sha256")):
            raise Refused("the trainer has a different secret")


def encrypt(connection: socket.socket, context: ssl.SSLContext, address: str) -> socket.socket:
    try:
        return context.wrap_socket(connection, server_hostname=address.rpartition(":")[0].strip("[]"))
    except ssl.SSLCertVerificationError as error:
        raise Refused(f"the trainer's certificate is not valid: {error.verify_message}") from None
    except OSError as error:
        raise ConnectionError(
            "the trainer has closed the connection before TLS began; does it have env.tls?"
        ) from error


def connect(address: str, seconds: float) -> socket.socket:
    host, _, port = address.rpartition(":")
    if not host or not port.isdigit():
        raise ValueError(f"the address must be HOST:PORT, not {address!r}")
    deadline = time.monotonic() + seconds
    while True:
        try:
            connection = socket.create_connection((host.strip("[]"), int(port)), timeout=max(seconds, 1))
            break
        except OSError as error:
            if time.monotonic() >= deadline:
                raise ConnectionError(f"cannot reach the trainer at {address}: {error}") from error
            time.sleep(0.1)
    # The trainer may rightly be silent for long, so it is the system that checks that its host is there.
    connection.settimeout(None)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for name, value in [("TCP_KEEPIDLE", 15), ("TCP_KEEPINTVL", 5), ("TCP_KEEPCNT", 3)]:
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return connection
