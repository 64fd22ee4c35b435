
CREATE SOURCE s (k STRING, n BIGINT) USING kafka
  OPTIONS (kafka.bootstrap.servers = '${KAFKA}', subscribe = 'on-spark', format = 'csv');
CREATE SINK o USING json OPTIONS (path = 'out');
INSERT INTO o SELECT k, sum(n) AS total, max(n) AS most, count(*) AS records FROM s GROUP BY k;
