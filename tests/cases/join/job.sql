CREATE SOURCE orders (id INT, shop STRING, items STRING, day INT)
  USING csv OPTIONS (path = 'in', maxFilesPerTrigger = 1);
CREATE TABLE shops (shop STRING, city STRING) USING json OPTIONS (path = 'shops.json');
CREATE SINK items USING json OPTIONS (path = 'out/items', partitionBy = 'day');
CREATE SINK strays USING csv OPTIONS (path = 'out/strays');

INSERT INTO items
SELECT id, city, CAST(item AS INT) AS item, day
FROM orders JOIN shops USING (shop) LATERAL VIEW explode(split(items, ' ')) parts AS item;

INSERT INTO strays SELECT id, shop FROM orders LEFT ANTI JOIN shops USING (shop);
