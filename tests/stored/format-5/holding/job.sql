
    CREATE SOURCE s USING delta OPTIONS (path = 't');
    CREATE SINK a USING parquet OPTIONS (path = 'files', partitionBy = 'k');
    CREATE SINK b USING delta OPTIONS (path = 'appended', txnAppId = 'b');
    CREATE SINK c (PRIMARY KEY (k)) USING delta OPTIONS (path = 'keyed');
    INSERT INTO a SELECT n, n % 2 AS k FROM s;
    INSERT INTO b SELECT n FROM s;
    INSERT INTO c SELECT n, n % 2 AS k FROM s