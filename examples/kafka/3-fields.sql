-- Pulls NAME and NUM out of each value.

CREATE PLUGIN 'jsonparse.wasm';
CREATE SOURCE lines USING kafka OPTIONS (
  kafka.bootstrap.servers = '${KAFKA:-localhost:9092}',
  subscribe = 'fruit',
  startingOffsets = 'latest'
);
CREATE SINK screen USING console;

INSERT INTO screen
SELECT jsonparse(value, 'NAME') AS NAME, jsonparse(value, 'NUM') AS NUM FROM lines;
