"""What the daemon offers to dashboards besides its MQTT messages."""
