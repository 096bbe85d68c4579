"""The trees of an ONNX TreeEnsembleRegressor, checked and numbered so that a short loop can walk them."""

import graphlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from mcugen.graph.tensor import Array

COMPARISONS = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ")


class Branch(NamedTuple):
    feature: int
    comparison: int
    threshold: float
    if_true: int
    if_false: int
    takes_nan_as_true: bool


@dataclass(frozen=True)
class Forest:
    """A link of 0 or more is a branch. A negative one is the leaf `~link`, a row of `leaves`."""

    roots: tuple[int, ...]
    branches: tuple[Branch, ...]
    leaves: Array

    @classmethod
    def of(cls, attributes: Mapping[str, Any], features: int) -> Self:
        """Raises ValueError or LookupError unless every walk stays in range and ends."""

        def table(prefix: str, *names: str) -> list[tuple[Any, ...]]:
            return list(zip(*(attributes[f"{prefix}_{name}"] for name in names), strict=True))

        rows = table("nodes", "treeids", "nodeids", "modes", "featureids", "values", "truenodeids", "falsenodeids")
        tracks = attributes.get("nodes_missing_value_tracks_true") or [0] * len(rows)
        sums = {row[:2]: [0.0] * attributes["n_targets"] for row in rows if row[2] == "LEAF"}
        for tree, node, target, weight in table("target", "treeids", "nodeids", "ids", "weights"):
            if not 0 <= target < attributes["n_targets"]:
                raise ValueError(f"a leaf scores for target {target}, which does not exist")
            if (tree, node) in sums:
                sums[tree, node][target] += weight
        # Fully grown trees have only a few different leaves.
        leaves, leaf_rows = np.unique(np.array(list(sums.values()), np.float32), axis=0, return_inverse=True)
        links = {key: ~int(row) for key, row in zip(sums, leaf_rows.ravel(), strict=True)}
        splits = [(row, track) for row, track in zip(rows, tracks, strict=True) if row[2] != "LEAF"]
        links |= {row[:2]: index for index, (row, _) in enumerate(splits)}
        branches = tuple(
            Branch(
                feature, COMPARISONS.index(mode), threshold, links[tree, if_true], links[tree, if_false], bool(track)
            )
            for (tree, _, mode, feature, threshold, if_true, if_false), track in splits
        )
        if not all(0 <= branch.feature < features for branch in branches):
            raise ValueError(f"a tree reads a feature beyond the {features} that there are")
        graphlib.TopologicalSorter({index: (b.if_true, b.if_false) for index, b in enumerate(branches)}).prepare()
        roots: dict[int, int] = {}
        for tree, node, *_ in rows:
            roots.setdefault(tree, links[tree, node])
        return cls(tuple(roots.values()), branches, leaves)
