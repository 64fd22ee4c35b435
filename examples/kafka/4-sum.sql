-- Sums NUM for each NAME, and shows the whole table after each batch.

CREATE PLUGIN 'jsonparse.wasm';
CREATE SOURCE lines USING kafka OPTIONS (
  kafka.bootstrap.servers = '${KAFKA:-localhost:9092}',
  subscribe = 'fruit',
  startingOffsets = 'latest'
);
CREATE SINK screen USING console OPTIONS (outputMode = 'complete');

CREATE VIEW parsed AS
SELECT jsonparse(value, 'NAME') AS NAME, CAST(jsonparse(value, 'NUM') AS DOUBLE) AS NUM FROM lines;

INSERT INTO screen SELECT NAME, sum(NUM) FROM parsed GROUP BY NAME;
