"""What the daemon keeps: a journal in memory for a crash, and files on disk for a power cut."""
