CREATE SOURCE events (id INT, k INT, v INT, ts TIMESTAMP, WATERMARK FOR ts AS ts - INTERVAL 10 SECONDS)
  USING csv OPTIONS (path = 'in/events', header = false, timestampFormat = 'epochSeconds');
CREATE SOURCE prices (k INT, price INT, ts TIMESTAMP, WATERMARK FOR ts AS ts, PRIMARY KEY (k))
  USING csv OPTIONS (path = 'in/prices', header = false, timestampFormat = 'epochSeconds');
CREATE SOURCE orders (id INT, k INT, x DOUBLE, note STRING, PRIMARY KEY (id))
  USING json OPTIONS (path = 'in/orders', format = 'debezium-json');
CREATE SOURCE stock (k INT, units INT) USING json OPTIONS (path = 'in/stock', format = 'debezium-json');

CREATE SINK totals USING json OPTIONS (path = 'out/totals');
INSERT INTO totals SELECT o.k, sum(x) AS x, max(x) AS most, count(DISTINCT v) AS n, min(note) AS note
FROM orders o LEFT JOIN events e ON o.k = e.k GROUP BY o.k;

CREATE SINK top USING json OPTIONS (path = 'out/top');
INSERT INTO top SELECT id, rank() OVER (PARTITION BY k ORDER BY x DESC) AS place FROM orders QUALIFY place <= 2;

CREATE SINK running USING json OPTIONS (path = 'out/running');
INSERT INTO running SELECT id, sum(v) OVER w AS total, lead(v) OVER w AS later, rank() OVER w AS place
FROM events WINDOW w AS (PARTITION BY k ORDER BY ts);

CREATE SINK hourly USING json OPTIONS (path = 'out/hourly');
INSERT INTO hourly SELECT id FROM (SELECT *, window(ts, '1 hour') AS hour FROM events)
QUALIFY row_number() OVER (PARTITION BY hour ORDER BY v DESC, id) <= 3;

CREATE SINK priced USING json OPTIONS (path = 'out/priced');
INSERT INTO priced SELECT id, price FROM events e JOIN prices FOR SYSTEM_TIME AS OF e.ts p ON e.k = p.k;

CREATE SINK stock USING json OPTIONS (path = 'out/stock');
INSERT INTO stock SELECT k, min(units) AS units FROM stock GROUP BY k;

CREATE SINK keys USING json OPTIONS (path = 'out/keys', outputMode = 'update');
INSERT INTO keys SELECT id, x FROM orders;
