groups:
  - name: heartbeat
    rules:
      - alert: MasterHeartbeat
        expr: vector(1)
        labels: {severity: none}
        annotations:
          summary: The master is up, and can send alerts.
          fix: When these messages stop, check the master's power and network.
