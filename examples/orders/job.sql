-- Watches a folder of orders, adds each customer's name and city, and writes JSON by date.

CREATE PLUGIN 'jsonparse.wasm';

CREATE SOURCE orders (order_id BIGINT, customer_id STRING, product STRING, details STRING, date DATE)
  USING csv OPTIONS (path = 'input/orders', header = true);

CREATE TABLE customers (customer_id STRING, customer_name STRING, city STRING)
  USING csv OPTIONS (path = 'input/customers.csv', header = true);

CREATE SINK enriched USING json OPTIONS (path = 'output', partitionBy = 'date');
CREATE SINK screen USING console;

CREATE VIEW joined AS
SELECT order_id, product, jsonparse(details, 'colour') AS colour, customer_name, city, date
FROM orders JOIN customers USING (customer_id);

INSERT INTO enriched SELECT * FROM joined;
INSERT INTO screen SELECT * FROM joined;
