-- What the snapshot finds.
CREATE TABLE orders (
  id integer PRIMARY KEY, shop text, items smallint, barcode bigint, is_paid boolean,
  total numeric(10, 2), rate numeric, weight double precision, due date,
  placed timestamp, packed timestamp(3), paid timestamptz
);
ALTER TABLE orders REPLICA IDENTITY FULL;
INSERT INTO orders VALUES
  (1, 'north', 2, 9007199254740993, true, 19.99, 0.075, 1.5, '2024-02-29',
   '2024-02-27 09:30:00.123456', '2024-02-27 10:00:00.125', '2024-02-27 12:00:00.5+02'),
  (2, 'north', 1, 4006381333931, false, 5.00, 12, 0.25, '1969-12-31',
   '1969-12-31 23:59:59.999999', '1969-12-31 23:59:59.999', NULL),
  (3, 'south', 7, 4006381333948, true, 1250.10, 0.2, 12.75, '2024-03-04',
   '2024-03-01 00:00:00', '2024-03-01 08:15:00', '2024-03-01 00:00:01+00');

-- This one has the default replica identity, and keeps its long values apart from their rows.
CREATE TABLE products (
  shop text, sku integer, name text NOT NULL, stock integer NOT NULL, price numeric(8, 2),
  notes text, photo bytea, sizes integer[], tags text[], batches uuid[],
  PRIMARY KEY (shop, sku)
) WITH (toast_tuple_target = 128);
ALTER TABLE products ALTER notes SET STORAGE EXTERNAL;
INSERT INTO products VALUES ('north', 1, 'kettle', 4, 24.50), ('south', 1, 'teapot', 9, 18.00);

-- Its changes race with snapshots.
CREATE TABLE bins (id integer PRIMARY KEY, stock integer);
INSERT INTO bins VALUES (1, 10), (2, 20);
CREATE TABLE signals (id text PRIMARY KEY, type text, data text);

-- Its deletes tell the email, and not the primary key.
CREATE TABLE members (id integer PRIMARY KEY, email text NOT NULL UNIQUE, shop text);
ALTER TABLE members REPLICA IDENTITY USING INDEX members_email_key;
INSERT INTO members VALUES (0, 'ann@a.test', 'north'), (1, 'bo@a.test', 'south'), (2, 'cy@a.test', 'west');

CREATE TABLE tickets (id integer PRIMARY KEY, state text DEFAULT 'new', seats integer NOT NULL DEFAULT 1);
INSERT INTO tickets VALUES (1, NULL, 1);

CREATE TABLE offers (id integer PRIMARY KEY, day date, micros timestamp, millis timestamp(3), zoned timestamptz);
INSERT INTO offers VALUES
  (1, 'infinity', 'infinity', 'infinity', 'infinity'),
  (2, '-infinity', '-infinity', '-infinity', '-infinity'),
  (3, '2024-02-29', '2024-02-27 09:30:00.123456', '2024-02-27 10:00:00.125', '2024-02-27 12:00:00.5+02');

-- It keeps every value that is longer than a pointer apart from its row.
CREATE EXTENSION hstore;
CREATE TABLE manuals (
  id integer PRIMARY KEY, edition integer, body text, scan bytea, labels hstore, outline jsonb,
  pages bytea[], authors varchar[], parts jsonb[], batches uuid[], counts integer[], codes bigint[],
  days date[]
) WITH (toast_tuple_target = 128);
DO $$
DECLARE name text;
BEGIN
  FOR name IN SELECT attname FROM pg_attribute WHERE attrelid = 'manuals'::regclass AND attlen < 0 LOOP
    EXECUTE format('ALTER TABLE manuals ALTER %I SET STORAGE EXTERNAL', name);
  END LOOP;
END $$;
