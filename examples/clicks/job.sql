-- Each advertisement that was shown, with how soon it was clicked, if that was within ten minutes.
CREATE SOURCE shown (ad STRING, at TIMESTAMP, WATERMARK FOR at AS at - INTERVAL 5 MINUTES)
  USING csv OPTIONS (path = 'input/shown');
CREATE SOURCE clicked (ad STRING, at TIMESTAMP, WATERMARK FOR at AS at - INTERVAL 5 MINUTES)
  USING csv OPTIONS (path = 'input/clicked');
CREATE SINK outcomes USING json OPTIONS (path = 'output');

INSERT INTO outcomes
SELECT s.ad, timestampdiff(SECOND, s.at, c.at) AS seconds
FROM shown s LEFT JOIN clicked c
  ON s.ad = c.ad AND c.at BETWEEN s.at AND s.at + INTERVAL 10 MINUTES;
