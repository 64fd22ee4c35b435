CREATE SOURCE shown (ad BIGINT, page STRING, at TIMESTAMP, WATERMARK FOR at AS at - INTERVAL 1 MINUTE)
  USING csv OPTIONS (path = '${DATA}/shown');
CREATE SINK counts USING json OPTIONS (path = '${OUT}');

INSERT INTO counts
SELECT window.start AS at, page, count(*) AS n FROM shown GROUP BY window(at, '1 minute'), page;
