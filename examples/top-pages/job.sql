-- The three most viewed pages of each hour. Pages with as many views share a place.
CREATE SOURCE views (page STRING, at TIMESTAMP, WATERMARK FOR at AS at - INTERVAL 1 MINUTE)
  USING csv OPTIONS (path = 'input');
CREATE SINK top_pages USING json OPTIONS (path = 'output');

CREATE VIEW hourly AS
SELECT window.start AS hour, page, count(*) AS views FROM views GROUP BY window(at, '1 hour'), page;

INSERT INTO top_pages
SELECT hour, rank() OVER (PARTITION BY hour ORDER BY views DESC) AS place, page, views
FROM hourly QUALIFY place <= 3;
