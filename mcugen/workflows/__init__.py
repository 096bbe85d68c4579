"""What the commands do. Each workflow returns a typed result and prints nothing."""
