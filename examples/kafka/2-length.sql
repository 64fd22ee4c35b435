-- Adds each value's length, which a plugin counts.

CREATE PLUGIN 'strlen.wasm';
CREATE SOURCE lines USING kafka OPTIONS (
  kafka.bootstrap.servers = '${KAFKA:-localhost:9092}',
  subscribe = 'fruit',
  startingOffsets = 'latest'
);
CREATE SINK screen USING console OPTIONS (truncate = false);

INSERT INTO screen SELECT CAST(value AS STRING), strlen(value) AS LEN FROM lines;
