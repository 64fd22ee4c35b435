-- Prints each value of a topic as it arrives.

CREATE SOURCE lines USING kafka OPTIONS (
  kafka.bootstrap.servers = '${KAFKA:-localhost:9092}',
  subscribe = 'fruit',
  startingOffsets = 'latest'
);
CREATE SINK screen USING console OPTIONS (truncate = false);

INSERT INTO screen SELECT CAST(value AS STRING) FROM lines;
