-- Orders as a topic holds them, to a Delta table of all events and one of each order as it is now.
-- With LAKE=s3://bucket/path the tables are there.
CREATE SOURCE messages (key STRING, value STRING, `offset` BIGINT, `timestamp` TIMESTAMP)
  USING json OPTIONS (path = 'input');
CREATE SINK events USING delta OPTIONS (path = '${LAKE:-output}/events', partitionBy = 'day');
CREATE SINK orders (PRIMARY KEY (id)) USING delta OPTIONS (path = '${LAKE:-output}/orders');

CREATE VIEW parsed AS
  SELECT key AS id, from_json(value, 'status STRING, total DECIMAL(9,2)') AS body, `timestamp` AS at
  FROM messages;

INSERT INTO events SELECT id, body.status, at, to_date(at) AS day FROM parsed;
INSERT INTO orders SELECT id, body.status, body.total FROM parsed;
