"""Float graph to integer graph. `quantizer.quantize` is the way in."""
