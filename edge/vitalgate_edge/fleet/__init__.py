"""New models over the air."""
