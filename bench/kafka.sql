CREATE PLUGIN 'jsonparse.wasm';
CREATE SOURCE lines USING kafka
  OPTIONS (kafka.bootstrap.servers = '${KAFKA}', subscribe = '${FROM}');
CREATE SINK results USING kafka OPTIONS (kafka.bootstrap.servers = '${KAFKA}', topic = '${TO}');

INSERT INTO results SELECT jsonparse(value, 'NAME') AS key, jsonparse(value, 'NUM') AS value FROM lines;
