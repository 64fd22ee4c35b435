-- Adds to each order what a service knows of its customer. service.py stands in for that service,
-- and SERVICE is its host and port.
CREATE PLUGIN 'customers.py' OPTIONS (url = 'http://${SERVICE}')
GRANT (hosts = '${SERVICE}', concurrency = 16);

CREATE SOURCE orders (item STRING, customer_id BIGINT) USING json OPTIONS (path = 'input');

SELECT item, customer(customer_id) AS customer FROM orders;
