-- One JSON object for each of the tables $1, as catalog.Table reads it. $2 is the publication.
-- It reads only catalog tables where it matters, so that it sees what the transaction's snapshot sees.
WITH RECURSIVE
tree AS (
    SELECT oid AS root, oid, '' AS attached, 2147483647 AS attached_age FROM pg_class WHERE oid = ANY ($1::oid[])
    UNION ALL
    SELECT tree.root, i.inhrelid, tree.attached || i.xmin::text || ' ', least(tree.attached_age, age(i.xmin))
    FROM tree JOIN pg_inherits i ON i.inhparent = tree.oid JOIN pg_class child ON child.oid = i.inhrelid AND child.relispartition
),
member AS (
    SELECT tree.*, c.relkind, c.relpersistence, c.relfilenode, c.relreplident, format('%I.%I', n.nspname, c.relname) AS name,
        -- A row type is written once, by the transaction that creates its table.
        (SELECT t.xmin::text FROM pg_type t WHERE t.oid = c.reltype AND age(t.xmin) = tree.attached_age) AS born_attached,
        -- A deferrable key may be held by two rows at once, so it is none.
        coalesce((
            SELECT array(SELECT a.attname::text FROM unnest(x.indkey::int2[]) WITH ORDINALITY k(number, place)
                JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = k.number WHERE k.place <= x.indnkeyatts ORDER BY k.place)
            FROM pg_index x
            WHERE x.indrelid = c.oid AND x.indimmediate AND x.indisvalid AND CASE c.relreplident WHEN 'i' THEN x.indisreplident ELSE x.indisprimary END
        ), '{}') AS key
    FROM tree JOIN pg_class c ON c.oid = tree.oid JOIN pg_namespace n ON n.oid = c.relnamespace
)
SELECT json_build_object(
    'oid', t.oid::int8,
    'partitioned', t.relkind = 'p',
    'numbered', (SELECT relnatts FROM pg_class WHERE oid = t.oid),
    'key', t.key,
    'columns', (
        SELECT json_agg(json_build_object(
            'number', a.attnum, 'name', a.attname, 'type', a.atttypid::int8, 'altered', a.xmin::text,
            'filled', EXISTS (SELECT FROM tree JOIN pg_attribute b ON b.attrelid = tree.oid AND b.attname = a.attname WHERE tree.root = t.oid AND b.atthasmissing),
            'labels', (SELECT json_agg(e.oid || ' ' || e.enumlabel ORDER BY e.oid) FROM pg_enum e WHERE e.enumtypid IN (y.oid, y.typelem, y.typbasetype))
        ) ORDER BY a.attnum)
        FROM pg_attribute a JOIN pg_type y ON y.oid = a.atttypid
        WHERE a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = ''
    ),
    'parts', (
        SELECT json_agg(json_build_object('oid', m.oid::int8, 'file', m.relfilenode::int8, 'attached', m.attached) ORDER BY m.oid)
        FROM member m WHERE m.root = t.oid AND m.relkind <> 'p'
    ),
    'published', r.oid || ' ' || p.xmin::text,

    'name', t.name,
    'filtered', to_jsonb(r) ->> 'prqual' IS NOT NULL OR to_jsonb(r) ->> 'prattrs' IS NOT NULL, -- PostgreSQL 14 has neither column.
    'readable', has_table_privilege(t.oid, 'SELECT'),
    'row_security', row_security_active(t.oid),
    'published_under', (
        SELECT min(a.relid::text) FROM pg_partition_ancestors(t.oid) a
        WHERE a.relid <> t.oid AND (a.relid::oid = ANY ($1::oid[]) OR EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = a.relid))
    ),
    'members', (
        SELECT json_agg(json_build_object(
            'oid', m.oid::int8, 'name', m.name, 'logged', m.relkind IN ('r', 'p') AND m.relpersistence = 'p',
            'identity', m.relreplident, 'key', m.key, 'born_attached', m.born_attached
        ) ORDER BY m.oid)
        FROM member m WHERE m.root = t.oid AND (m.relkind <> 'p' OR m.oid = t.oid)
    )
)
FROM member t
LEFT JOIN pg_publication p ON p.pubname = $2
LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = t.oid
WHERE t.oid = t.root
