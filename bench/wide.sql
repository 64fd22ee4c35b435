CREATE SOURCE orders (customer_id STRING, pid STRING, pname STRING, date STRING,
                      c0 STRING, c1 STRING, c2 STRING, c3 STRING, c4 STRING, c5 STRING,
                      c6 STRING, c7 STRING, c8 STRING, c9 STRING, c10 STRING, c11 STRING,
                      c12 STRING, c13 STRING, c14 STRING, c15 STRING)
  USING csv OPTIONS (path = '${DATA}/orders', header = true);
CREATE TABLE customers (customer_id STRING, customer_name STRING, customer_location STRING)
  USING csv OPTIONS (path = '${DATA}/customers.csv', header = true);
CREATE SINK enriched USING json OPTIONS (path = '${OUT}', partitionBy = 'date');

INSERT INTO enriched SELECT customer_id, pid, pname, date, customer_name, customer_location
FROM orders JOIN customers USING (customer_id);
