-- Lists the errors in logs whose entries span lines. Each file is one record, which a plugin splits.
CREATE PLUGIN 'entries.py';
CREATE SOURCE logs USING text OPTIONS (path = 'input', wholetext = true);

SELECT entry.at, entry.message, size(entry.details) AS lines
FROM logs LATERAL VIEW explode(entries(value)) AS entry
WHERE entry.level = 'ERROR';
