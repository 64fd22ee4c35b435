CREATE SOURCE orders (customer_id STRING, pid STRING, pname STRING, date STRING)
  USING csv OPTIONS (path = '${DATA}/orders', header = true);
CREATE TABLE customers (customer_id STRING, customer_name STRING, customer_location STRING)
  USING csv OPTIONS (path = '${DATA}/customers.csv', header = true);
CREATE SINK enriched USING json OPTIONS (path = '${OUT}', partitionBy = 'date');

INSERT INTO enriched SELECT * FROM orders JOIN customers USING (customer_id);
