-- Devices report every second. One that has been silent for three seconds raises an alert.
-- With idleTimeout it does so even when all devices are silent, and no record moves the watermark.
CREATE SOURCE heartbeats (device STRING, at TIMESTAMP, WATERMARK FOR at AS at - INTERVAL 1 SECOND)
  USING csv OPTIONS (path = 'input', idleTimeout = '1 second');
CREATE SINK alerts USING json OPTIONS (path = 'output');

INSERT INTO alerts
SELECT device, max(at) AS last_seen
FROM heartbeats GROUP BY device, session_window(at, '3 seconds');
