"""The bridge: it hears wearables over Bluetooth LE, and publishes what they send.

To the gateway it is a sender like any other. It has a process of its own, so the daemon imports
only `supervisor`, `settings` and `status`, none of which needs bleak.
"""
