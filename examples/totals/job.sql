-- Takes NAME and NUM out of each line of JSON, and keeps a sum per name that survives restarts.

CREATE PLUGIN 'jsonparse.wasm';

CREATE SOURCE lines USING text OPTIONS (path = 'input');

CREATE SINK totals USING json OPTIONS (path = 'output', outputMode = 'complete');
CREATE SINK screen USING console OPTIONS (outputMode = 'update');

CREATE VIEW sums AS
SELECT jsonparse(value, 'NAME') AS NAME, sum(CAST(jsonparse(value, 'NUM') AS DOUBLE)) AS total
FROM lines GROUP BY NAME;

INSERT INTO totals SELECT * FROM sums;
INSERT INTO screen SELECT * FROM sums;
