-- Payments may be sent twice. Each counts once, towards the visit that its card was used in.
CREATE SOURCE payments (id INT, card STRING, amount DECIMAL(8, 2), at TIMESTAMP,
                        WATERMARK FOR at AS at - INTERVAL 10 MINUTES)
  USING csv OPTIONS (path = 'input');
CREATE SINK visits USING json OPTIONS (path = 'output');

CREATE VIEW once AS SELECT DISTINCT ON (id) WITHIN WATERMARK * FROM payments;

INSERT INTO visits
SELECT card, session_window.start AS since, count(*) AS payments, sum(amount) AS total
FROM once GROUP BY card, session_window(at, '15 minutes');
