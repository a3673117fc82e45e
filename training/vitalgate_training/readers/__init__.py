"""Researchers' files, in every format, as a `Table` or as `Recording`s."""
