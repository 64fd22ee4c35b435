-- Requests per minute, from the raw lines of an access log. A plugin finds the time of each:
-- build plugins/examples/access-log, and name its file with --plugin.
CREATE SOURCE log USING text OPTIONS (path = 'input');
CREATE SINK per_minute USING json OPTIONS (path = 'output');

CREATE VIEW requests WATERMARK FOR time AS time - INTERVAL 30 SECONDS AS
SELECT request.* FROM (SELECT parse_access_log(value) AS request FROM log);

INSERT INTO per_minute
SELECT window.start AS minute, count(*) AS requests, count_if(status >= 500) AS errors
FROM requests GROUP BY window(time, '1 minute');
