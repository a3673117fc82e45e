"""Takes messages and the time, and returns typed events. It does no I/O."""
