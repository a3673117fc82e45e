"""A model file: its card, its checks, running it, and the rules that read its answers."""

from vitalgate_edge.model.runtime import Model

__all__ = ["Model"]
