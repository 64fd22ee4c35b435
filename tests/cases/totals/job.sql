CREATE PLUGIN 'jsonparse.wasm';
CREATE SOURCE lines USING text OPTIONS (path = 'in', maxFilesPerTrigger = 1);
CREATE SINK totals USING json OPTIONS (path = 'out/totals');

CREATE VIEW parsed AS
SELECT jsonparse(value, 'NAME') AS NAME, CAST(jsonparse(value, 'NUM') AS DOUBLE) AS NUM FROM lines;

INSERT INTO totals
SELECT concat(NAME, ':', sum(NUM)) AS value, count(*) AS n FROM parsed GROUP BY NAME HAVING sum(NUM) > 1;
