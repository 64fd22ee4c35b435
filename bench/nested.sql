CREATE PLUGIN 'jsonparse.wasm';
CREATE SOURCE lines USING text OPTIONS (path = '${DATA}/lines');
CREATE SINK totals USING json OPTIONS (path = '${OUT}', outputMode = 'complete');

INSERT INTO totals
SELECT jsonparse(value, 'item.NAME') AS name,
       sum(CAST(jsonparse(value, 'sale.NUM') AS DOUBLE)) AS total
FROM lines GROUP BY name;
