"""PostgreSQL, Debezium and a worker: rows in `tickets` get rows in `ticket_tags`.

`make postgres-example` runs it. The files that are not Python are what you would copy.
"""
