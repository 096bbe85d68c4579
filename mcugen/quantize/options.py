"""What the user can ask of the quantizer, and what it says of its work."""

from dataclasses import dataclass
from typing import Literal

Mode = Literal["auto", "int8", "int16", "weights", "none"]
Io = Literal["quantized", "float"]
Method = Literal["auto", "minmax", "percentile", "mse", "kl", "global-scale"]
WeightScale = Literal["max", "power2"]
Range = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class QuantizeOptions:
    """Each field is the command line's option of that name."""

    quantize: Mode = "auto"
    io: Io = "quantized"
    input_ranges: tuple[tuple[str | None, Range], ...] = ()
    """(input name, range). One range without a name is for every other input; several go to them in order."""
    calibrate: Method = "auto"
    global_scale: float = 8.0
    weight_scale: WeightScale = "max"
    keep_float: tuple[str, ...] = ()
    min_sqnr: float | None = None
    max_accuracy_drop: float | None = None
    graph_passes: bool = True
    """`compile -O 0` turns them off."""

    @property
    def has_goal(self) -> bool:
        return self.min_sqnr is not None or self.max_accuracy_drop is not None


@dataclass(frozen=True)
class Summary:
    """Stored in the model folder's manifest: fields may be added, with defaults."""

    precision: str
    """Of the model as a whole: int8, int16, weights or float32."""
    by_mcugen: bool = False
    """Whether mcugen quantized it. If so, the source model's inputs and outputs are floats."""
    calibration_samples: int = 0
    """How many of the user's samples it saw."""
    synthetic: bool = False
    """Whether the activations' ranges are from made-up samples or a global scale, so that accuracy is unproven."""
    input_ranges: tuple[Range | None, ...] = ()
    """For each input, what calibration covered."""
    float_layers: tuple[str, ...] = ()
    """The layers of an integer model that run in float."""
    sqnr_db: float | None = None
    """Of the worst output, against the float model."""
    sqnr_samples: str = ""
    """What that was measured on, as in `64 calibration samples`."""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
