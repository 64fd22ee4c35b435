-- Writes each sum that changes to another topic, exactly once, and remembers the sums.

CREATE PLUGIN 'jsonparse.wasm';
CREATE SOURCE lines USING kafka OPTIONS (
  kafka.bootstrap.servers = '${KAFKA:-localhost:9092}',
  subscribe = 'fruit',
  startingOffsets = 'latest'
);
CREATE SINK totals USING kafka OPTIONS (
  kafka.bootstrap.servers = '${KAFKA:-localhost:9092}',
  topic = 'totals',
  outputMode = 'update'
);

CREATE VIEW parsed AS
SELECT jsonparse(value, 'NAME') AS NAME, CAST(jsonparse(value, 'NUM') AS DOUBLE) AS NUM FROM lines;

INSERT INTO totals SELECT concat(NAME, ':', sum(NUM)) AS value FROM parsed GROUP BY NAME;
