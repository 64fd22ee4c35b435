-- Follows two tables of a database, and keeps the revenue of each region right as orders change
-- and customers move.
CREATE SOURCE orders (id INT, customer_id INT, total DECIMAL(10, 2), PRIMARY KEY (id))
  USING json OPTIONS (path = 'input/orders', format = 'debezium-json', decimalEncoding = 'string');
CREATE SOURCE customers (id INT, region STRING, PRIMARY KEY (id))
  USING json OPTIONS (path = 'input/customers', format = 'debezium-json');
CREATE SINK regions USING json OPTIONS (path = 'output');

INSERT INTO regions
SELECT region, count(*) AS orders, sum(total) AS revenue, max(total) AS largest
FROM orders o JOIN customers c ON o.customer_id = c.id
GROUP BY region;
