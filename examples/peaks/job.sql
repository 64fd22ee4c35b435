-- The page views of each hour, and those of its busiest minute.
CREATE SOURCE views (page STRING, at TIMESTAMP, WATERMARK FOR at AS at - INTERVAL 1 MINUTE)
  USING csv OPTIONS (path = 'input');
CREATE SINK hours USING json OPTIONS (path = 'output');

CREATE VIEW minutes AS
SELECT window AS minute, count(*) AS n FROM views GROUP BY window(at, '1 minute');

INSERT INTO hours
SELECT window.start AS hour, sum(n) AS views, max(n) AS peak
FROM minutes GROUP BY window(minute, '1 hour');
