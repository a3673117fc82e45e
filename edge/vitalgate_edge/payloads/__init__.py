"""From the bytes of a message to runs of samples."""
