CREATE PLUGIN 'jsonparse.wasm';
CREATE SOURCE lines USING text OPTIONS (path = '${DATA}/lines');
CREATE SINK names USING json OPTIONS (path = '${OUT}', rollInterval = '0s');

INSERT INTO names SELECT jsonparse(value, 'NAME') AS name FROM lines;
