"""RLlib's records: batches, and episodes packed with msgpack."""

import hashlib
from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import Misfit
from .columns import Budget, Columns, Gathered, arrays_of, joined, size_of, sliced, stacked
from .pickles import is_compressed, plain_dtype, unpacked

# What Python spends on a parsed list or dict, and on each of its items.
CONTAINER_BYTES, ITEM_BYTES = 128, 32


def unpacked_rows(cells: Iterable[Any], name: str, budget: Budget, batched: bool = False) -> Any:
    pieces, size = [], 0
    for cell in cells:
        piece = unpacked(cell, name, budget)
        size += size_of(piece)
        budget.require(size)
        pieces.append(piece if batched else sliced(piece, np.newaxis))
    return joined(pieces, name)


def batch_column(value: Any, name: str, rows: int | None, budget: Budget) -> Any:
    if is_compressed(value):
        return unpacked(value, name, budget)
    if isinstance(value, dict):
        return {key: batch_column(part, f"{name}/{key}", rows, budget) for key, part in value.items()}
    if not isinstance(value, list):
        raise Misfit(f'the column "{name}" is not a list with a value for each step')
    if value and all(map(is_compressed, value)):
        return unpacked_rows(value, name, budget)
    # A Tuple's batch is a list of its parts' batches.
    if value and rows not in (None, len(value)):
        parts = [part for part in value if isinstance(part, dict | list)]
        if len(parts) == len(value):
            found = batch_column({str(place): part for place, part in enumerate(parts)}, name, rows, budget)
            if all(array.shape[:1] == (rows,) for array in arrays_of(found)):
                return found
    return stacked(value, name)


def is_step(record: Any) -> bool:
    if not isinstance(record, dict) or (kind := record.get("type")) == "MultiAgentBatch":
        return False
    return kind != "SampleBatch" or isinstance(record.get("rewards"), int | float)


class Batches:
    """Takes a SampleBatch, a MultiAgentBatch or a single step at a time, and keeps the `wanted` columns."""

    def __init__(self, wanted: Container[str], budget: Budget) -> None:
        self.wanted, self.budget = wanted, budget
        self.gathered = Gathered(budget)
        self.names: list[str] = []
        self.policies: set[str] = set()

    def only_policy(self, record: Mapping[str, Any]) -> dict[str, Any]:
        batches = record.get("policy_batches")
        if isinstance(batches, dict):
            batches = {policy: batch for policy, batch in batches.items() if batch}
        if not isinstance(batches, dict) or not all(isinstance(batch, dict) for batch in batches.values()):
            raise Misfit('a MultiAgentBatch needs a batch for each policy in "policy_batches"')
        self.policies.update(batches)
        if len(self.policies) > 1:
            listed = ", ".join(f'"{policy}"' for policy in sorted(self.policies)[:10])
            raise Misfit(f"it holds the steps of several policies ({listed}), and an offline run trains one")
        return {"type": "SampleBatch", **next(iter(batches.values()), {})}

    def add(self, record: dict[str, Any]) -> None:
        if record.get("type") == "MultiAgentBatch":
            record = self.only_policy(record)
        rewards = record.get("rewards")
        batched = not is_step(record)
        rows = len(rewards) if isinstance(rewards, list) else None
        given = {name: value for name, value in record.items() if value is not None}
        if not self.gathered.rows:
            self.names = list(given)
        self.gathered.add(
            {
                name: batch_column(value if batched else [value], name, rows if batched else 1, self.budget)
                for name, value in given.items()
                if name in self.wanted
            }
        )

    def columns(self) -> Columns:
        return self.gathered.columns(self.names)


def decoded(value: Any) -> Any:
    """Makes arrays of the dicts that msgpack-numpy writes. Its own decoder would unpickle some."""
    if isinstance(value, dict) and b"nd" in value:
        dtype = plain_dtype(value[b"type"])
        return np.frombuffer(value[b"data"], dtype).reshape(value.get(b"shape", ()))
    if isinstance(value, dict):
        return {key: decoded(part) for key, part in value.items()}
    if isinstance(value, list) and {dict, list} & set(map(type, value)):
        return [decoded(part) for part in value]
    return value


def whole_buffer(data: Any, space: Any, name: str) -> Any:
    """RLlib turns a nested space's arrays into lists, and wraps each in one more."""
    if isinstance(data, np.ndarray):
        return data
    spaces = space.get("spaces") if space else None
    if space and spaces is None:
        return stacked(data[0], name)
    keys = list(data) if isinstance(data, dict) else range(len(data))
    return {str(key): whole_buffer(data[key], spaces and spaces[key], f"{name}/{key}") for key in keys}


def buffer_column(buffer: Mapping[str, Any], name: str) -> Any:
    """The first `lookback` rows belong to the episode's previous chunk."""
    data = decoded(buffer["data"])
    column = whole_buffer(data, buffer.get("space"), name) if buffer["finalized"] else stacked(data, name)
    return sliced(column, slice(buffer["lookback"], None))


def masks_of(infos: Any, rows: int) -> dict[str, Any]:
    seen = infos.get("data") if isinstance(infos, dict) else None
    if not isinstance(seen, list) or len(seen := seen[infos["lookback"] :]) != rows + 1:
        return {}
    if not all(isinstance(info, dict) and "action_mask" in info for info in seen):
        return {}
    masks = stacked([decoded(info["action_mask"]) for info in seen], "action_mask")
    return {"action_mask": sliced(masks, slice(None, -1)), "next_action_mask": sliced(masks, slice(1, None))}


def episode_steps(state: Mapping[str, Any]) -> dict[str, Any]:
    if "agent_episodes" in state:
        raise Misfit("it holds multi-agent episodes, and an offline run trains one policy")
    rewards = buffer_column(state["rewards"], "rewards")
    if not (rows := len(rewards)):
        return {}
    seen = buffer_column(state["observations"], "observations")
    last = np.arange(rows) == rows - 1
    return {
        "obs": sliced(seen, slice(None, -1)),
        "new_obs": sliced(seen, slice(1, None)),
        "actions": buffer_column(state["actions"], "actions"),
        "rewards": rewards,
        "terminateds": last & bool(decoded(state["is_terminated"])),
        "truncateds": last & bool(decoded(state["is_truncated"])),
        "eps_id": np.array([str(state["id_"])] * rows, object),
        "t": int(decoded(state["t_started"])) + np.arange(rows),
        **masks_of(state.get("infos"), rows),
    }


def parsed_episode(cell: bytes, budget: Budget) -> Any:
    import msgpack

    parsing = Budget(budget.left)

    def counted(container: Any) -> Any:
        parsing.charge(CONTAINER_BYTES + ITEM_BYTES * len(container))
        return container

    most_items = int(min(len(cell), budget.left / ITEM_BYTES))
    return msgpack.unpackb(
        cell, strict_map_key=False, list_hook=counted, object_hook=counted, max_array_len=most_items
    )


def open_episodes(files: Iterable[tuple[Path, Iterable[Any]]], budget: Budget) -> Columns:
    """Each cell is a chunk of an episode, which later files may hold again."""
    gathered, digests = Gathered(budget), set()
    for path, cells in files:
        for row, cell in enumerate(cells):
            try:
                if (digest := hashlib.sha256(cell).digest()) not in digests:
                    digests.add(digest)
                    gathered.add(episode_steps(parsed_episode(cell, budget)))
            except Misfit as error:
                raise Misfit(f"row {row} of {path.name}: {error}") from None
            except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
                cause = f"it has no {error}" if isinstance(error, KeyError) else f"{error!r:.200}"
                raise Misfit(
                    f"row {row} of {path.name} is not an episode that RLlib packed: {cause}"
                ) from None
    return gathered.columns()
