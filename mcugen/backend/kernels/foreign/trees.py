"""Tree ensembles: tables of branches, and one loop that walks them."""

import operator

import numpy as np
from tvm import tirx

from mcugen.backend.kernels.foreign.region import Lowering, Region
from mcugen.backend.tir.expressions import Expr, all_of, equal, select
from mcugen.graph import DType
from mcugen.graph.forest import Branch, Forest

# In the order of `forest.COMPARISONS`.
_TESTS = (operator.le, operator.lt, operator.ge, operator.gt, equal, tirx.NE)


def _walk(region: Region) -> None:
    b, (x,), (y,) = region.b, region.inputs, region.outputs
    forest = Forest.of(region.attributes, x.shape[1])
    roots, leaves = region.table("roots", np.array(forest.roots, np.int32)), region.table("leaves", forest.leaves)
    columns = {
        name: region.table(name, np.array(column, np.float32 if name == "threshold" else np.int32))
        for name, column in zip(Branch._fields, zip(*forest.branches, strict=True), strict=False)
    }

    def next_link(row: Expr, link: Expr) -> Expr:
        field = {name: column[[link]] for name, column in columns.items()}
        value = x[[row, field["feature"]]]
        usual, *others = sorted({branch.comparison for branch in forest.branches})
        holds = _TESTS[usual](value, field["threshold"])
        for other in others:
            holds = select(equal(field["comparison"], other), _TESTS[other](value, field["threshold"]), holds)
        if any(branch.takes_nan_as_true for branch in forest.branches):
            holds = tirx.Or(holds, all_of([tirx.isnan(value), field["takes_nan_as_true"] > 0]))
        return select(holds, field["if_true"], field["if_false"])

    with region.each(y.shape) as at:
        y[at] = 0.0
    with b.loops(row=x.shape[0], tree=len(forest.roots)) as (row, tree):
        link = b.variable("link", DType.INT32, roots[[tree]])
        if forest.branches:
            step = tirx.BufferStore(link.cell.handle, next_link(row, link.value), [0])
            b.emit(tirx.While(link.value >= 0, step))
        with b.loop("target", y.shape[1]) as target:
            y[[row, target]] = y[[row, target]] + leaves[[-1 - link.value, target]]


def lowering(region: Region) -> Lowering | None:
    return _walk if region.op_type == "TreeEnsembleRegressor" else None
