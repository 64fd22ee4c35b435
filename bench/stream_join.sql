CREATE SOURCE shown (ad BIGINT, page STRING, at TIMESTAMP, WATERMARK FOR at AS at - INTERVAL 1 MINUTE)
  USING csv OPTIONS (path = '${DATA}/shown');
CREATE SOURCE clicked (ad BIGINT, at TIMESTAMP, WATERMARK FOR at AS at - INTERVAL 1 MINUTE)
  USING csv OPTIONS (path = '${DATA}/clicked');
CREATE SINK clicks USING json OPTIONS (path = '${OUT}');

INSERT INTO clicks
SELECT c.at, s.page, s.ad AS n FROM shown s JOIN clicked c
  ON s.ad = c.ad AND c.at BETWEEN s.at AND s.at + INTERVAL 2 MINUTES;
