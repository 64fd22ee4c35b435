CREATE SOURCE clicks (id BIGINT, shop STRING, page STRING, amount DOUBLE, at TIMESTAMP) USING kafka
  OPTIONS (kafka.bootstrap.servers = '${KAFKA}', subscribe = '${FROM}', format = 'json');
CREATE SINK lake USING delta OPTIONS (path = '${TO}');

INSERT INTO lake SELECT * FROM clicks;
