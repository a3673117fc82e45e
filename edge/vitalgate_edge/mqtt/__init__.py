"""The connection to the broker, through paho."""
