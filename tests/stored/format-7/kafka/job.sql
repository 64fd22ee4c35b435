
CREATE SOURCE s USING kafka OPTIONS (kafka.bootstrap.servers = '${KAFKA}', subscribe = 'stored');
CREATE SINK o USING kafka
  OPTIONS (kafka.bootstrap.servers = '${KAFKA}', topic = 'restored', delivery = 'at-least-once');
INSERT INTO o SELECT key, value FROM s;
