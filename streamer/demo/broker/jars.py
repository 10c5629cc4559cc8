"""See `kafka`."""

from streamer.demo.broker.kafka import NoKafka as NoKafka
from streamer.demo.broker.kafka import java_command as java_command
