-- What happens after the snapshot.
INSERT INTO parcels (id, shop) VALUES (8, 'west');
TRUNCATE parcels;

-- A change has the time at which its statement began, which may have waited for a lock since.
SET timestamp = unix_timestamp() - 20;
INSERT INTO parcels VALUES
  (1, 'north', 4.95, '2024-02-29', '2024-02-27 09:30:00', '2024-02-27 10:00:00.123456', '2024-02-28 12:00:00'),
  (2, 'south', -0.50, '1969-12-31', '1969-12-31 23:59:59', NULL, NULL),
  (3, 'west', NULL, NULL, NULL, NULL, NULL);

-- One event of the binlog has both changes to this row.
INSERT INTO parcels (id, fee) VALUES (1, 1.00), (1, 2.00) ON DUPLICATE KEY UPDATE fee = fee + VALUES(fee);

-- Positions begin anew in the next file.
FLUSH BINARY LOGS;
SET timestamp = unix_timestamp() - 20;
UPDATE parcels SET shop = 'east' WHERE id = 1;
UPDATE parcels SET id = 20 WHERE id = 2;
DELETE FROM parcels WHERE id = 3;
