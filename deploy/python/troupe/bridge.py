"""What Troupe runs in the user's interpreter. The program carries this package, so it needs no install.

This module imports only the standard library, so that it can say which package is missing.
"""

import gc
import json
import re
import shlex
import socket
import struct
import sys
import traceback
from types import FrameType
from typing import Any

from . import framing, paths
from .errors import Misfit

# New objects between two collections. net/python/launch.py allows more while the process starts.
USUAL_GARBAGE = 2000
PACKAGES = {
    "PIL": "pillow",
    "Box2D": "gymnasium[box2d]",
    "ale_py": "ale-py",
    "cloudpickle": "cloudpickle",
    "dm_control": "dm_control",
    "cv2": "opencv-python-headless",
    "envpool": "envpool",
    "gymnasium": "gymnasium",
    "h5py": "h5py",
    "highway_env": "highway-env",
    "imageio": "imageio",
    "imageio_ffmpeg": "imageio[ffmpeg]",
    "minari": "minari[hdf5]",
    "minatar": "minatar",
    "minigrid": "minigrid",
    "mlflow": "mlflow",
    "msgpack": "msgpack",
    "mujoco": "gymnasium[mujoco]",
    "numpy": "numpy",
    "optuna": "optuna",
    "pettingzoo": "pettingzoo",
    "pyarrow": "pyarrow",
    "pygame": "pygame-ce",
    "torch": "torch",
    "wandb": "wandb",
}


def missing_package(error: BaseException | None) -> str | None:
    """Libraries often wrap the import's own error in one of theirs."""
    while error and not isinstance(error, ModuleNotFoundError):
        error = error.__cause__ or error.__context__
    if not isinstance(error, ModuleNotFoundError) or not error.name:
        return None
    module = error.name.partition(".")[0]
    if module != error.name and module in sys.modules:
        return None
    if module not in PACKAGES:
        # A package of that name in an index would be a stranger's.
        return (
            f"Python has no module {module!r} in {sys.executable}; put its folder in env.python_path or "
            "PYTHONPATH, or set env.python to an interpreter that has it"
        )
    command = shlex.join([sys.executable, "-m", "pip", "install", PACKAGES[module]])
    return f"Python has no module {module!r}; install it with: {command}"


def is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__package__")).partition(".")[0] == __package__


def explain(error: BaseException) -> str:
    if text := missing_package(error):
        return text
    if isinstance(error, Misfit):
        return str(error)
    frames = error.__traceback__
    while frames and frames.tb_next and is_ours(frames.tb_frame):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    return re.sub(r"\x1b\[[0-9;]*m", "", text[-8000:])


def main(connection: socket.socket) -> None:
    """A failure is answered with FAILED, the number of the copy that was at work, and the text."""
    batch: Any = None
    try:
        task = json.loads(paths.with_raw_bytes(bytes(framing.receive(connection)).decode()))
        paths.set_up(task)
        if task["task"] == "read":
            from .data.tables import send_table

            send_table(connection, task)
        elif task["task"] == "find_spaces":
            from .data.data_spaces import send_spaces

            send_spaces(connection, task)
        elif task["task"] == "encoder":
            from .encoders.encoders import send_encoder

            send_encoder(connection, task)
            gc.freeze()
        elif task["task"] == "algorithm":
            from .authoring.hosting import serve_class

            serve_class(connection, task["callable"])
        elif task["task"] == "track":
            from .trackers import track

            track(connection, task)
        elif task["task"] == "video":
            from .envs.video import write_video

            write_video(connection, task)
        elif task["task"] == "sweep":
            from .sweeps.sweeping import sweep

            framing.send(connection, framing.OK, paths.as_json(sweep(task)).encode())
        else:
            from .envs.stepping import Batch

            gc.freeze()
            batch = Batch(task)
            gc.set_threshold(USUAL_GARBAGE)
            while batch:
                batch = batch.serve(connection)
    except BaseException as error:
        copy = struct.pack("<I", batch.copy if batch else 0)
        try:
            framing.send(connection, framing.FAILED, copy, explain(error).encode(errors="replace"))
        except OSError:
            sys.exit(1)
