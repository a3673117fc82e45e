# Reads what telegraf.conf stores. Copy to /etc/grafana/provisioning/datasources/, and restart Grafana.
apiVersion: 1
datasources:
  - name: vitalgate-influxdb
    type: influxdb
    access: proxy
    url: http://127.0.0.1:8086
    user: grafana
    jsonData:
      dbName: vitalgate
      timeInterval: 1s
    secureJsonData:
      password: $VITALGATE_INFLUXDB_PASSWORD
