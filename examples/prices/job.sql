-- Adds up prices. Its plugin does not know decimal commas yet: mend that while the job runs, and
-- `wasmhost retry` brings back what it rejected. The README goes through the steps.
CREATE PLUGIN 'price/price.wasm';
CREATE SOURCE prices USING text OPTIONS (path = 'input');
CREATE SINK totals USING json OPTIONS (path = 'output');

INSERT INTO totals SELECT count(*) AS prices, sum(cents(value)) AS cents FROM prices;
