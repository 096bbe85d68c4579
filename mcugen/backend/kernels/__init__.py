"""One file for each kind of layer. `table` says which operator each serves."""
