-- On a server from scripts/postgres.sh: psql -qAt -f messages.sql URL > messages.hex
CREATE TYPE mood AS ENUM ('calm');
CREATE TABLE t (id int PRIMARY KEY, long text, mood mood);
ALTER TABLE t ALTER long SET STORAGE EXTERNAL;
INSERT INTO t VALUES (1, repeat('x', 3000));
CREATE PUBLICATION p FOR TABLE t;
SELECT FROM pg_create_logical_replication_slot('s', 'pgoutput', true);
BEGIN;
UPDATE t SET mood = 'calm';
UPDATE t SET id = 2;
INSERT INTO t VALUES (3, 'é');
DELETE FROM t WHERE id = 2;
ALTER TABLE t REPLICA IDENTITY FULL;
DELETE FROM t;
TRUNCATE t;
COMMIT;
SELECT encode(data, 'hex') FROM pg_logical_slot_get_binary_changes('s', NULL, NULL, 'proto_version', '1', 'publication_names', 'p');
