-- Devices report every second. A timer raises an alert for one that has been silent for three seconds.
CREATE PLUGIN 'silence.py';
CREATE SOURCE heartbeats (device STRING, at TIMESTAMP, WATERMARK FOR at AS at - INTERVAL 1 SECOND)
  USING csv OPTIONS (path = 'input', idleTimeout = '1 second');
CREATE SINK alerts USING json OPTIONS (path = 'output');

CREATE VIEW watched AS
SELECT device, at, silence(at) OVER (PARTITION BY device) AS news FROM heartbeats;

INSERT INTO alerts SELECT * FROM watched WHERE news IS NOT NULL;
