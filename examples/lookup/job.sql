-- Finds the office of each login in a lookup file. Replace data/offices.csv while the job runs, and
-- the next logins use the new one. docs/sandbox.md goes through the steps.
CREATE PLUGIN 'offices.py' GRANT (files = 'data');
CREATE SOURCE logins (user STRING, address STRING) USING csv OPTIONS (path = 'input');
CREATE SINK located USING json OPTIONS (path = 'output');

INSERT INTO located SELECT user, office(address) AS office FROM logins;
