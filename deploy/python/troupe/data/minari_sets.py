"""Minari's data sets, read by Minari once it is known that they fit in memory and make it run nothing."""

import json
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import Misfit
from .columns import Budget, Columns, Gathered, sliced, stacked
from .parquet import File, least_size


def metadata_of(folder: Path) -> dict[str, Any]:
    """Empty for a folder that is not Minari's."""
    try:
        metadata = json.loads((folder / "metadata.json").read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise Misfit(f"{folder / 'metadata.json'} is not JSON: {error}") from None
    return (
        metadata if isinstance(metadata, dict) and metadata.keys() & {"data_format", "minari_version"} else {}
    )


def find_sets(top: Path) -> list[Path]:
    found: list[Path] = []
    unfinished: list[Path] = []
    for folder, inner, _ in os.walk(top):
        if metadata := metadata_of(Path(folder)):
            # A DataCollector keeps its steps in such a folder, beside the data sets.
            (found if "dataset_id" in metadata else unfinished).append(Path(folder))
            inner.clear()
        inner.sort()
    if unfinished and not found:
        raise Misfit(f"{unfinished[0]} is an unfinished Minari data set; call the collector's create_dataset")
    return found


def leaves_of(space: Any) -> list[Any]:
    parts = getattr(space, "spaces", None)
    if parts is None:
        return [space] if space.shape is not None else []
    return [
        leaf for part in (parts.values() if isinstance(parts, dict) else parts) for leaf in leaves_of(part)
    ]


def stored_size(folder: Path, data_format: str) -> tuple[int, int]:
    """The rows and the bytes that the files hold, whatever the metadata claims."""
    if data_format == "hdf5":
        import h5py

        rows: dict[str, int] = {}
        sizes = []

        def visit(name: str, item: Any) -> None:
            if isinstance(item, h5py.Dataset) and item.shape:
                episode = name.partition("/")[0]
                rows[episode] = max(rows.get(episode, 0), len(item))
                sizes.append(item.nbytes)

        with h5py.File(folder / "main_data.hdf5", "r") as file:
            file.visititems(visit)
        return sum(rows.values()), sum(sizes)
    import pyarrow.dataset

    paths = [path for path in folder.glob("*/*") if path.name != "metadata.json" and path.name[0] not in "._"]
    count = pyarrow.dataset.dataset(paths, format=data_format).count_rows()
    if data_format == "parquet":
        return count, sum(least_size(File(path).metadata) for path in paths)
    return count, sum(path.stat().st_size for path in paths)


@contextmanager
def pixel_limit(pixels: int) -> Iterator[None]:
    """A JPEG says its own size, which need not be its space's."""
    from PIL import Image

    usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, pixels
    try:
        yield
    except Image.DecompressionBombError:
        raise Misfit("an image is larger than its space") from None
    finally:
        Image.MAX_IMAGE_PIXELS = usual


def info_column(stored: Any) -> Any:
    """Minari gives nested infos as they are stored: in HDF5's groups, or as a dict for each step."""
    if isinstance(stored, dict):
        return {key.removeprefix("_index_"): info_column(part) for key, part in stored.items()}
    return stacked(list(stored), "action_mask") if stored.dtype == object else stored


def episode_steps(episode: Any, number: int) -> dict[str, Any]:
    before, after = slice(None, -1), slice(1, None)
    steps = {
        "observations": sliced(episode.observations, before),
        "next_observations": sliced(episode.observations, after),
        "actions": sliced(episode.actions, slice(None)),
        "rewards": episode.rewards,
        "terminations": episode.terminations,
        "truncations": episode.truncations,
        "episode_id": np.full(len(episode.rewards), number),
    }
    if "action_mask" in (episode.infos or {}):
        masks = info_column(episode.infos["action_mask"])
        steps |= {"action_mask": sliced(masks, before), "next_action_mask": sliced(masks, after)}
    return steps


def gather_set(folder: Path, gathered: Gathered) -> tuple[Any, Any]:
    """Returns its spaces."""
    import minari

    metadata = metadata_of(folder)
    # Without the spaces, Minari would import and call whatever `env_spec` names.
    for key in ("observation_space", "action_space", "data_format", "total_episodes", "total_steps"):
        if metadata.get(key) is None:
            raise Misfit(f'{folder / "metadata.json"} has no "{key}"')
    gathered.budget.require(8 * metadata["total_episodes"])
    data = minari.MinariDataset(folder)
    rows, size = stored_size(folder, metadata["data_format"])
    leaves = leaves_of(data.observation_space) + leaves_of(data.action_space)
    counts = [math.prod(leaf.shape) for leaf in leaves]
    row_bytes = sum(count * leaf.dtype.itemsize for count, leaf in zip(counts, leaves, strict=True))
    gathered.budget.require(max(size, rows * row_bytes))
    first_row = gathered.rows
    with pixel_limit(max(counts, default=1)):
        for episode in data.iterate_episodes():
            gathered.add(episode_steps(episode, len(gathered.pieces)))
    if (steps := gathered.rows - first_row) != metadata["total_steps"]:
        raise Misfit(
            f"Minari reads {steps} steps from {folder}, whose metadata says {metadata['total_steps']}"
        )
    return data.observation_space, data.action_space


def open_minari(folders: Sequence[Path], budget: Budget) -> Columns:
    gathered = Gathered(budget)
    spaces = gather_set(folders[0], gathered)
    for folder in folders[1:]:
        if gather_set(folder, gathered) != spaces:
            raise Misfit(f"the Minari data sets {folders[0]} and {folder} have different spaces")
    columns = gathered.columns()
    columns.spaces = spaces
    return columns
