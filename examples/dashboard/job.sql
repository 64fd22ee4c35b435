-- Keeps each city's revenue current in PostgreSQL, from the changes to a table of orders.
CREATE SOURCE orders (id INT, shop_id INT, phone STRING, total DECIMAL(10, 2), PRIMARY KEY (id))
  USING kafka OPTIONS (
    kafka.bootstrap.servers = '${KAFKA}',
    subscribe = 'shop.public.orders',
    format = 'debezium-avro',
    schemaRegistryUrl = '${REGISTRY}'
  );
CREATE TABLE shops USING postgres OPTIONS (url = '${POSTGRES}', table = 'shops');
CREATE SINK revenue (PRIMARY KEY (city, market)) USING postgres OPTIONS (url = '${POSTGRES}', table = 'revenue');
CREATE PLUGIN 'markets.py';

INSERT INTO revenue
SELECT city, market(phone, shops.dial_code) AS market, count(*) AS orders, sum(total) AS total
FROM orders JOIN shops ON shops.id = orders.shop_id
GROUP BY ALL;
