package postgres

// Statement is one SQL statement with its values.
type Statement struct {
	sql   string
	args  []any
	shape *shape // nil if it was given as SQL
	err   error
}

// SQL is a statement in which $1, $2 and so on stand for the values, which may be of any type that pgx can encode,
// or of math/big. A record's text belongs in the values, never in the statement. It must not end the transaction.
//
// A number that its parameter's type would round makes a bad record. One that a column's scale may round is logged.
func SQL(statement string, values ...any) Statement { return Statement{sql: statement, args: values} }

// Row maps the names of columns to their values. A string is PostgreSQL's text for a value of any type, and nil is NULL.
type Row map[string]any

// Insert adds a row to a table, which may be written as schema.table. Names are quoted, so their case counts.
// A number that its column would round makes a bad record.
func Insert(table string, row Row) Statement { return bind(insert, table, nil, row) }

// Upsert adds a row or, if one has that key, sets its other columns. The table needs a unique index on the key's
// columns. A column that rest leaves out keeps its value, and one that is in both is taken from the key.
// A null in the key makes a bad record.
func Upsert(table string, key, rest Row) Statement { return bind(upsert, table, key, rest) }

// Delete removes the rows that have a key. It is no error if there are none. A null in the key makes a bad record.
func Delete(table string, key Row) Statement { return bind(remove, table, key, nil) }

// columns names where the values go, or is nil if only PostgreSQL knows.
func (s Statement) columns() []string {
	if s.shape == nil {
		return nil
	}
	return s.shape.columns
}
