-- What follows the source `s (n BIGINT)`: rolling files, Delta tables, retractions, and a plugin's state.
CREATE PLUGIN 'tallies.wasm';

CREATE SINK rolled USING parquet OPTIONS (path = '${OUT}/rolled', partitionBy = 'k');
INSERT INTO rolled SELECT n AS rebuilt, n % 2 AS k FROM s;

CREATE SINK packed USING json
  OPTIONS (path = '${OUT}/packed', compression = 'gzip', rollInterval = '1 minute', rollSize = '1 KiB');
INSERT INTO packed SELECT n, repeat('x', 60) AS filler, 10 DIV (n % 7) AS share FROM s;

CREATE SINK appended USING delta OPTIONS (path = '${OUT}/appended', partitionBy = 'k');
INSERT INTO appended SELECT DISTINCT n DIV 2 AS rebuilt, n DIV 2 % 2 AS k FROM s;

CREATE VIEW squares AS SELECT count(*) AS size FROM s GROUP BY n * n % 23;
CREATE SINK sizes (PRIMARY KEY (size)) USING delta OPTIONS (path = '${OUT}/changing/sizes');
INSERT INTO sizes SELECT size, count(*) AS rebuilt FROM squares GROUP BY size;

CREATE SINK sums USING json OPTIONS (path = '${OUT}/changing/sums');
INSERT INTO sums SELECT n % 3 AS k, total(n) AS total FROM s GROUP BY n % 3;
