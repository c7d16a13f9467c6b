package postgres

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// moneyOID is a type that pgtype has no name for.
const moneyOID = 790

// modifierOffset is what PostgreSQL adds to the modifiers of numeric and varchar.
const modifierOffset = 4

// A target is a column or a parameter. Domains and arrays are resolved to the type of what they hold.
type target struct {
	name     string // such as: column "price" (numeric(9,2))
	oid      uint32
	modifier int32 // the (9,2), as PostgreSQL packs it; negative if there is none
	isArray  bool
}

// A parameter is where one of a statement's values goes.
type parameter struct {
	target
	// PostgreSQL tells a parameter's type, but not its column. For a statement that is given as SQL, candidates are
	// the columns of that type which it may fill, and which have a modifier.
	candidates []target
}

// plainTypes hold no other type, and take no modifier. Their names spare most statements a look at the catalog.
var plainTypes = map[uint32]string{
	pgtype.BoolOID: "boolean", pgtype.ByteaOID: "bytea", pgtype.TextOID: "text", pgtype.UUIDOID: "uuid",
	pgtype.Int2OID: "smallint", pgtype.Int4OID: "integer", pgtype.Int8OID: "bigint",
	pgtype.Float4OID: "real", pgtype.Float8OID: "double precision",
	pgtype.DateOID: "date", pgtype.JSONOID: "json", pgtype.JSONBOID: "jsonb",
}

// resolveTypes lists the columns of the tables in $1, and the parameters whose types are in $2.
const resolveTypes = `
	WITH RECURSIVE found(position, name, type, modifier, is_array) AS (
		SELECT 0, attname::text, atttypid, atttypmod, false FROM pg_attribute
		WHERE attrelid = ANY (ARRAY(SELECT to_regclass(name)::oid FROM unnest($1::text[]) name)) AND attnum > 0 AND NOT attisdropped
		UNION ALL
		SELECT position::int, '', type, -1, false FROM unnest($2::oid[]) WITH ORDINALITY parameters(type, position)
		UNION ALL
		SELECT position, name, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, greatest(modifier, typtypmod), is_array OR typcategory = 'A'
		FROM found JOIN pg_type ON oid = type WHERE typtype = 'd' OR typcategory = 'A'
	)
	SELECT position, name, type, modifier, is_array, format_type(type, nullif(modifier, -1))
	FROM found JOIN pg_type ON oid = type WHERE typtype <> 'd' AND typcategory <> 'A'`

const identifierPattern = `(?:"(?:[^"]|"")+"|[\pL_][\pL\d_$]*)`

// writtenTable finds the tables that a statement writes. A match that is no table does no harm.
var writtenTable = regexp.MustCompile(`(?i)\b(?:INTO|UPDATE)\s+(?:ONLY\s+)?(` + identifierPattern + `(?:\.` + identifierPattern + `)?)`)

// findParameters says where the values of a statement go, given the types that PostgreSQL has inferred for them.
func findParameters(ctx context.Context, tx pgx.Tx, s Statement, oids []uint32) ([]parameter, error) {
	parameters := make([]parameter, len(oids))
	allPlain := true
	for i, oid := range oids {
		typeName, plain := plainTypes[oid]
		parameters[i].target = target{name: s.nameValue(i, typeName), oid: oid, modifier: -1}
		allPlain = allPlain && plain
	}
	if allPlain {
		return parameters, nil
	}

	var tables []string
	if s.shape != nil {
		tables = []string{s.shape.quotedTable}
	} else {
		for _, match := range writtenTable.FindAllStringSubmatch(s.sql, -1) {
			tables = append(tables, match[1])
		}
	}
	var (
		position         int
		column, typeName string
		found            target
		modified         []target
	)
	rows, _ := tx.Query(ctx, resolveTypes, tables, oids) // The rows carry the error.
	_, err := pgx.ForEachRow(rows, []any{&position, &column, &found.oid, &found.modifier, &found.isArray, &typeName}, func() error {
		found.name = nameColumn(column, typeName)
		switch i := slices.Index(s.columns(), column); {
		case i >= 0:
			parameters[i].target = found
		case s.shape != nil:
		case position > 0:
			found.name = s.nameValue(position-1, typeName)
			parameters[position-1].target = found
		case found.modifier >= 0:
			modified = append(modified, found)
		}
		return nil
	})
	for i, p := range parameters {
		for _, column := range modified {
			if column.oid == p.oid && column.isArray == p.isArray {
				parameters[i].candidates = append(parameters[i].candidates, column)
			}
		}
	}
	return parameters, err
}

func (s Statement) nameValue(index int, typeName string) string {
	if s.shape != nil {
		return nameColumn(s.shape.columns[index], typeName)
	}
	return fmt.Sprintf("$%d (%s)", index+1, typeName)
}

func nameColumn(column, typeName string) string {
	return fmt.Sprintf("column %q (%s)", column, typeName)
}
