-- Stands in for Debezium: sends the events in `input` to a topic, in Avro.
CREATE SOURCE events (
  op STRING,
  before STRUCT<id: INT, shop_id: INT, phone: STRING, total: DECIMAL(10, 2)>,
  after STRUCT<id: INT, shop_id: INT, phone: STRING, total: DECIMAL(10, 2)>
) USING json OPTIONS (path = 'input');
CREATE SINK topic USING kafka OPTIONS (
  kafka.bootstrap.servers = '${KAFKA}',
  topic = 'shop.public.orders',
  format = 'avro',
  keyFormat = 'avro',
  schemaRegistryUrl = '${REGISTRY}'
);

INSERT INTO topic SELECT named_struct('id', coalesce(after.id, before.id)) AS key, * FROM events;
