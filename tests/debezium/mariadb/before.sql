-- What the snapshot finds.
CREATE TABLE parcels (
  id integer PRIMARY KEY, shop varchar(20), fee decimal(6, 2), due date, packed datetime,
  sent datetime(6), signed timestamp NULL
);
INSERT INTO parcels VALUES (9, 'north', 1.00, NULL, NULL, NULL, NULL);

-- A row in this one ends the recording.
CREATE TABLE message (id integer PRIMARY KEY);
