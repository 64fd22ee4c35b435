-- Each file has one record, so that every way of feeding them makes the same batches.
CREATE SOURCE sales (name STRING, price DECIMAL(6, 2))
  USING json OPTIONS (path = 'in', maxFilesPerTrigger = 1);
CREATE SINK changes USING csv OPTIONS (path = 'out/changes', outputMode = 'update');

INSERT INTO changes SELECT name, sum(price), min(price), avg(price) FROM sales GROUP BY name;
