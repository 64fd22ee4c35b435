-- Follows two tables of a database, and keeps the sales of each shop right as orders change.

CREATE SOURCE orders (id INT, shop_id INT, total DECIMAL(10, 2), PRIMARY KEY (id))
  USING json OPTIONS (path = 'input/orders', format = 'debezium-json', decimalEncoding = 'string');

CREATE TABLE shops (id INT, name STRING, PRIMARY KEY (id))
  USING json OPTIONS (path = 'input/shops', format = 'debezium-json');

CREATE SINK sales USING json OPTIONS (path = 'output');

CREATE VIEW sums AS
SELECT shop_id, count(*) AS orders, sum(total) AS total FROM orders GROUP BY shop_id;

INSERT INTO sales SELECT name, orders, total FROM sums JOIN shops ON id = shop_id;
