# Live panels, with the grafana-mqtt-datasource plugin.
# Copy to /etc/grafana/provisioning/datasources/, and restart Grafana.
apiVersion: 1
datasources:
  - name: vitalgate
    type: grafana-mqtt-datasource
    jsonData:
      uri: tcp://127.0.0.1:1883
      username: $VITALGATE_MQTT_USERNAME
    secureJsonData:
      password: $VITALGATE_MQTT_PASSWORD
