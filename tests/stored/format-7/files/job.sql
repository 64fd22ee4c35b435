-- A job that keeps every kind of state. Its plugin is the specimen.
CREATE PLUGIN 'specimen.wasm';

CREATE SOURCE sales (id INT, shop INT, item STRING, price DECIMAL(8, 2), at TIMESTAMP,
                     WATERMARK FOR at AS at - INTERVAL 2 MINUTES)
  USING csv OPTIONS (path = 'in/sales', header = false, maxFilesPerTrigger = 1);
CREATE SOURCE returns (id INT, at TIMESTAMP, WATERMARK FOR at AS at - INTERVAL 2 MINUTES)
  USING json OPTIONS (path = 'in/returns', maxFilesPerTrigger = 1);
CREATE SOURCE stock (id INT, item STRING, units INT)
  USING json OPTIONS (path = 'in/stock', format = 'debezium-json', maxFilesPerTrigger = 1);
CREATE TABLE shops (shop INT, city STRING) USING csv OPTIONS (path = 'in/shops.csv');
CREATE TABLE colours (item STRING, colour STRING, PRIMARY KEY (item))
  USING json OPTIONS (path = 'in/colours', format = 'debezium-json');

CREATE SINK enriched USING json OPTIONS (path = 'out/enriched', partitionBy = 'city');
INSERT INTO enriched
SELECT id, city, colour, running(id) OVER (PARTITION BY shop) AS so_far
FROM (SELECT DISTINCT ON (id) WITHIN WATERMARK * FROM sales)
JOIN shops USING (shop) LEFT JOIN colours USING (item);

CREATE SINK totals USING json OPTIONS (path = 'out/totals');
INSERT INTO totals
SELECT shop, count(*) AS sales, sum(price) AS total, avg(id) AS mean, min(at) AS since,
       max(item) AS most, first(id) AS first, last(id) AS last, max_by(id, price) AS dearest,
       round(stddev(id), 6) AS spread, count(DISTINCT item) AS items,
       approx_count_distinct(id) AS ids, percentile_approx(id, 0.5) AS median,
       collect_list(id) AS list, sort_array(collect_set(item)) AS set, joined(item) AS parts
FROM sales GROUP BY shop;

CREATE SINK minutes USING csv OPTIONS (path = 'out/minutes', header = false);
INSERT INTO minutes SELECT window.start, count(*) FROM sales GROUP BY window(at, '1 minute');

CREATE SINK visits USING json OPTIONS (path = 'out/visits');
INSERT INTO visits
SELECT shop, session_window.start, count(*) AS sales
FROM sales GROUP BY shop, session_window(at, '50 seconds');

CREATE SINK fates USING json OPTIONS (path = 'out/fates');
INSERT INTO fates
SELECT s.id, r.at AS returned FROM sales s LEFT JOIN returns r
  ON s.id = r.id AND r.at BETWEEN s.at AND s.at + INTERVAL 3 MINUTES;

CREATE SINK units USING json OPTIONS (path = 'out/units', outputMode = 'update');
INSERT INTO units SELECT item, sum(units) AS units FROM stock GROUP BY item;

SELECT DISTINCT item FROM sales;
