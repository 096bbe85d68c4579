"""From an ONNX or TFLite model to verified microcontroller firmware."""

__all__: list[str] = []
