apiVersion: v1
kind: ConfigMap
metadata:
  name: payments
data:
  pipeline.toml: |
    name = "payments"
    storage = "${STORAGE}"

    [sources.payments]
    format = "kafka"
    kafka.bootstrap.servers = "${BROKERS}"
    subscribe = "payments"
    startingOffsets = "earliest"
    valueFormat = "json"
    schema = "user_id STRING, amount BIGINT"

    [sinks.totals]
    format = "postgresql"
    url = "${DATABASE_URL}"
    dbtable = "totals"

    [flows.totals]
    target = "totals"
    sql = "SELECT user_id, count(*) AS n, sum(amount) AS total FROM payments GROUP BY user_id"
