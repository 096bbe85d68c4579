"""Plans the arena: which tensors share bytes, which layers run a few rows at a time, and where everything lies."""
