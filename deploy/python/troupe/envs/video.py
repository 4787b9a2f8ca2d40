"""Frames from an environment, and a file from frames."""

import importlib
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from .. import framing
from ..errors import Misfit
from .games import layers

SMALL_SIDE = 64


def frames_per_second(env: Any) -> float:
    metadata = getattr(env, "metadata", None)
    rate = metadata.get("render_fps") if isinstance(metadata, Mapping) else None
    return float(rate) if isinstance(rate, int | float) and 0 < rate <= 1000 else 30.0


def frame_of(env: Any, copy: int | None = None) -> Any:
    """A vector environment may draw each copy, or one picture."""
    innermost = env if copy is None else [*layers(env)][-1]
    for one in [innermost, *([] if copy is None else getattr(innermost, "envs", []))]:
        with suppress(AttributeError):
            getattr(one, "unwrapped", one).render_mode = "rgb_array"
    try:
        frame = env.render()
    except NotImplementedError:
        frame = None
    if copy is not None and (isinstance(frame, tuple | list) or np.ndim(frame) == 4):
        frame = frame[min(copy, len(frame) - 1)]
    pixels = np.asarray(frame)
    pixels = pixels[:, :, None] if pixels.ndim == 2 else pixels
    if (
        pixels.ndim != 3
        or pixels.shape[2] not in (1, 3, 4)
        or pixels.dtype.kind not in "biuf"
        or not pixels.size
    ):
        raise Misfit(
            'with render_mode "rgb_array", the environment\'s render() must return an array of '
            f"height x width, with 3 colours or none, and it gave {frame!r:.80}"
        )
    # Floats run to 1, as Matplotlib's do, unless they show that they run to 255.
    if pixels.dtype.kind in "bf" and pixels.max() < 2:
        pixels = pixels * 255.0
    if pixels.dtype != np.uint8:
        pixels = np.rint(np.nan_to_num(pixels)).clip(0, 255).astype(np.uint8)
    pixels = pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels[:, :, :3]
    # A player would blur a board of a few cells.
    scale = -(-4 * SMALL_SIDE // max(pixels.shape[:2])) if max(pixels.shape[:2]) < SMALL_SIDE else 1
    return pixels.repeat(scale, axis=0).repeat(scale, axis=1)


def write_video(connection: socket.socket, task: Mapping[str, Any]) -> None:
    """Each request is a frame, and an empty one ends the file."""
    imageio = importlib.import_module("imageio.v2")
    if task["path"].endswith(".gif"):
        # Viewers slow down any frame of less than 20 ms.
        options = {"duration": max(20, 1000 / task["frames_per_second"]), "loop": 0}
    else:
        importlib.import_module("imageio_ffmpeg")
        options = {"fps": task["frames_per_second"], "macro_block_size": 2, "ffmpeg_log_level": "error"}
    with imageio.get_writer(task["path"], **options) as writer:
        framing.send(connection, framing.OK)
        while frame := framing.receive(connection):
            writer.append_data(np.frombuffer(frame, np.uint8).reshape(task["shape"]))
            framing.send(connection, framing.OK)
    framing.send(connection, framing.OK)
