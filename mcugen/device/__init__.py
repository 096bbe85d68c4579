"""The link to a device: framing, sessions, ports and the emulator. It knows nothing of the compiler."""
