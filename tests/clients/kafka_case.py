"""Jobs between two fresh topics, with Confluent's client as the other party."""

import uuid

import servers
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from harness import Case


class KafkaCase(Case):
    def setUp(self):
        super().setUp()
        self.source, self.sink = f"s{uuid.uuid4().hex}", f"o{uuid.uuid4().hex}"
        self.broker = f"127.0.0.1:{servers.broker().ports[0]}"
        self.kafka = f"kafka.bootstrap.servers = '{self.broker}'"
        self.settings = {"bootstrap.servers": self.broker, "log_level": 0}

    def produce(self, *values, keys=None, headers=None):
        producer = Producer({**self.settings, "enable.idempotence": True})
        for value, key in zip(values, keys or [None] * len(values), strict=True):
            producer.produce(self.source, value, key, partition=0, headers=headers)
        self.assertEqual(producer.flush(60), 0)

    def consume(self):
        """The sink's committed messages."""
        reading = {"group.id": self.sink, "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        consumer, messages = Consumer(self.settings | reading), []
        consumer.assign([TopicPartition(self.sink, 0, 0)])
        while not (message := consumer.poll(60)).error():
            messages.append(message)
        consumer.close()
        return messages


class RegistryCase(KafkaCase):
    def setUp(self):
        super().setUp()
        self.url = servers.registry()
        self.registry = SchemaRegistryClient({"url": self.url})

    def declare(self, columns="", options="", sink="", key="", query="SELECT * FROM s"):
        """The job prints its query, unless there are options for a sink."""
        both = f"{self.kafka}, schemaRegistryUrl = '{self.url}'"
        source = f"CREATE SOURCE s {columns and f'({columns})'} USING kafka"
        job = f"{source} OPTIONS ({both}, subscribe = '{self.source}', {options});"
        if sink:
            job += f"CREATE SINK o {key and f'(PRIMARY KEY ({key}))'} USING kafka"
            job += f" OPTIONS ({both}, topic = '{self.sink}', {sink}); INSERT INTO o "
        self.job(job + query)
