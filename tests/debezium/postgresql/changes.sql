-- What happens after the snapshot.
INSERT INTO orders VALUES
  (4, 'south', 3, 4006381333955, false, -42.35, -1.5, 3, '2024-03-05',
   '2024-03-02 17:45:10.5', NULL, NULL),
  (5, 'café "east"', 1, NULL, true, 99999999.99, NULL, 'NaN', NULL, NULL, NULL, NULL),
  (6, 'west', 4, 4006381333962, true, 0.01, 1, 0.5, '2024-03-06',
   '2024-03-03 06:00:00', '2024-03-03 07:00:00', '2024-03-03 06:00:00-08');
INSERT INTO orders (id) VALUES (7);
UPDATE orders SET total = 21.49, items = 3 WHERE id = 1;
UPDATE orders SET shop = 'south', is_paid = true WHERE id = 2;
UPDATE orders SET total = NULL WHERE id = 3;
UPDATE orders SET id = 40 WHERE id = 4;
DELETE FROM orders WHERE id = 6;

UPDATE products SET stock = 3 WHERE shop = 'north';
BEGIN;
TRUNCATE products;
INSERT INTO products VALUES
  ('north', 2, 'mug', 30, 6.25), ('south', 2, 'tray', 5, NULL), ('west', 2, 'jug', 1, 11.00);
COMMIT;
INSERT INTO products VALUES (
  'north', 3, 'urn', 2, 140.00, repeat('Descale it. ', 180),
  convert_to(md5('urn') || md5('lid') || md5('tap'), 'UTF8'),
  '{10, 20, 30}', '{steel, large}', '{00000000-0000-4000-8000-000000000001}'
);
UPDATE products SET price = 125.00 WHERE sku = 3;
UPDATE products SET sku = 4 WHERE shop = 'south';
DELETE FROM products WHERE shop = 'west';

UPDATE members SET shop = 'east' WHERE id = 1;
UPDATE members SET email = 'bob@a.test' WHERE id = 1;
DELETE FROM members WHERE id = 2;

INSERT INTO tickets VALUES (2, NULL, 1), (3, 'new', 1), (4, 'paid', 1);

INSERT INTO offers SELECT id + 3, day, micros, millis, zoned FROM offers;

INSERT INTO manuals VALUES (
  1, 1, repeat('Descale it. ', 180), convert_to(md5('scan'), 'UTF8'),
  'language => English, binding => stapled', '{"chapters": ["Safety", "Use"]}',
  '{cover, contents, index}', '{Ann, Bo, Cy}', '{1, 2, 3}',
  '{00000000-0000-4000-8000-000000000001}', '{1, 2, 3}', '{4, 5, 6}',
  '{2024-02-28, 2024-02-29}'
);
UPDATE manuals SET edition = 2;
