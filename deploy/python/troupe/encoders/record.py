"""A network's record, as the nodes that docs/export.md describes."""

import json
import math
from collections.abc import Sequence
from typing import Any

Node = dict[str, Any]


class Record:
    """A node is known by its place. `noise` is what random numbers are multiplied by."""

    def __init__(self, training: bool, noise: float = 1) -> None:
        self.training, self.noise = training, noise
        self.nodes: list[Node] = []
        self.output = 0
        self.assignments: dict[str, int] = {}

    def add(self, op: str, shape: Sequence[int], inputs: Sequence[int] = (), **fields: Any) -> int:
        self.nodes.append({"op": op, "shape": list(shape) or [1], "inputs": list(inputs), **fields})
        return len(self.nodes) - 1

    def shape(self, node: int) -> list[int]:
        return list(self.nodes[node]["shape"])

    def constant(self, numbers: Sequence[float], shape: Sequence[int]) -> int:
        return self.add("constant", shape, values=[x if math.isfinite(x) else str(x) for x in numbers])

    def reshape(self, node: int, shape: Sequence[int]) -> int:
        if self.nodes[node]["op"] == "reshape":
            node = self.nodes[node]["inputs"][0]
        return node if self.shape(node) == (list(shape) or [1]) else self.add("reshape", shape, [node])

    def transpose(self, node: int, order: Sequence[int]) -> int:
        if self.nodes[node]["op"] == "transpose":
            order = [self.nodes[node]["sizes"][axis] for axis in order]
            node = self.nodes[node]["inputs"][0]
        if list(order) == sorted(order):
            return node
        return self.add("transpose", [self.shape(node)[axis] for axis in order], [node], sizes=list(order))

    def broadcast(self, node: int, shape: Sequence[int]) -> int:
        return node if self.shape(node) == (list(shape) or [1]) else self.add("broadcast", shape, [node])

    def ancestors(self, results: Sequence[int], short_of: Sequence[str] = ()) -> list[int]:
        found = set(results)
        for place in reversed(range(len(self.nodes))):
            if place in found and self.nodes[place]["op"] not in short_of:
                found.update(self.nodes[place]["inputs"])
        return sorted(found)

    def trained(self) -> set[str]:
        """The tensors that a gradient can reach."""
        reached = self.ancestors([self.output], ("stop_gradient", "less", "equal", "argmax", "floor"))
        return {self.nodes[place]["name"] for place in reached if self.nodes[place]["op"] == "parameter"}

    def described(self, calls: list[str]) -> dict[str, Any]:
        """Adds the calls of its foreign operations to `calls`, which the records of one network share."""
        needed = self.ancestors([self.output, *self.assignments.values()])
        places = {old: new for new, old in enumerate(needed)}
        nodes = [
            {**self.nodes[old], "inputs": [places[i] for i in self.nodes[old]["inputs"]]} for old in needed
        ]
        for node in nodes:
            if "call" in node:
                call = json.dumps(node.pop("call"))
                calls += [] if call in calls else [call]
                node["index"] = calls.index(call)
        assignments = {name: places[node] for name, node in self.assignments.items()}
        return {"nodes": nodes, "outputs": {"outputs": places[self.output]}, "assignments": assignments}
