"""Heartbeats in ECG and PPG, found and described by pieces of graph."""
