
    CREATE SOURCE s USING text OPTIONS (path = 'in', maxFilesPerTrigger = 1);
    CREATE SINK o USING json OPTIONS (path = 'out');
    INSERT INTO o SELECT count(DISTINCT xxhash64(value)) AS n FROM s