package main

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/lockstep-streams/lockstep/internal/textfile"
)

// A csvTable is CSV whose first row names the columns. Each further row becomes a JSON object.
type csvTable struct {
	delimiter rune              // 0 until survey, if the user has named none
	declared  map[string]string // types, by the column's name
	columns   []csvColumn       // known after survey
}

// readTable calls header once, and then each for every row that is not empty.
func (f *inputFormat) readTable(text io.Reader, header func(names []string) error, each func(line int, cells []string) error) error {
	limiter := &rowLimiter{in: text, limit: f.maxRowBytes()}
	rows := csv.NewReader(limiter)
	rows.Comma, rows.FieldsPerRecord = f.table.delimiter, -1
	var names []string
	for line := 0; ; limiter.nextRow() {
		cells, err := rows.Read()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, errEndless):
			return fmt.Errorf("the row after line %d has a quote that is never closed, or %w", line, f.tooLarge())
		case errors.Is(err, csv.ErrQuote), errors.Is(err, csv.ErrBareQuote):
			return fmt.Errorf(`%w (check --delimiter; a cell with a quote must be in quotes, with its own doubled: "5"" nail")`, err)
		case err != nil:
			return err
		}
		line, _ = rows.FieldPos(0)
		switch all := strings.Join(cells, " "); {
		case !textfile.IsText([]byte(all)):
			err = textfile.ErrNotText
		case strings.TrimSpace(all) == "": // Spreadsheets write rows of nothing but delimiters.
		case names == nil:
			names = trimAll(cells)
			// A file that is typed by hand has a space after each delimiter.
			rows.TrimLeadingSpace = !unicode.IsSpace(rows.Comma) && len(cells) > 1 && strings.HasPrefix(cells[1], " ")
			if err = f.table.checkHeader(names); err == nil {
				err = header(names)
			}
		default:
			if err = checkRow(names, cells); err == nil {
				if err := each(line, cells); err != nil {
					return err
				}
			}
		}
		if err != nil {
			return fmt.Errorf("line %d %w", line, err)
		}
	}
}

func trimAll(cells []string) []string {
	trimmed := make([]string, len(cells))
	for i, cell := range cells {
		trimmed[i] = trimName(cell)
	}
	return trimmed
}

func trimName(cell string) string {
	return strings.TrimSpace(strings.TrimPrefix(cell, textfile.ByteOrderMark))
}

func (t *csvTable) checkHeader(names []string) error {
	if strings.HasPrefix(names[0], "sep=") {
		return errors.New("is a spreadsheet's sep= line: remove it")
	}
	seen := map[string]bool{}
	for _, name := range names {
		if name != "" && seen[name] {
			return fmt.Errorf("names the column %.60q twice (the first row must name the columns)", name)
		}
		if isJSONNumber(name) && !slices.ContainsFunc(names, t.isDeclared) {
			return fmt.Errorf("has the number %.60s where a column's name belongs: add a row of names, or if this is one, give a type with --types", name)
		}
		seen[name] = true
	}
	for name := range t.declared {
		if !seen[name] {
			return fmt.Errorf("lacks the column %q of --types: it names %.200q", name, strings.Join(names, ","))
		}
	}
	return nil
}

func (t *csvTable) isDeclared(name string) bool { return t.declared[name] != "" }

func checkRow(names, cells []string) error {
	named := len(names)
	for names[named-1] == "" && named > 1 {
		named--
	}
	for i, cell := range cells {
		if (i >= len(names) || names[i] == "") && strings.TrimSpace(cell) != "" {
			return fmt.Errorf("has %.40q in column %d, which has no name in the first row, %.100q (remove any title above the names, and quote cells that hold the delimiter)",
				cell, i+1, strings.Join(names, ","))
		}
	}
	if len(cells) < named {
		return fmt.Errorf("ends after column %d, where the first row names %d (remove any notes below the table)", len(cells), named)
	}
	if slices.EqualFunc(names[:named], cells[:named], func(name, cell string) bool { return name == trimName(cell) }) {
		return errors.New("repeats the columns' names: remove it")
	}
	return nil
}

// survey reads the whole table to learn the type of each column.
func (f *inputFormat) survey(in io.Reader) error {
	t, text := &f.table, textfile.Decode(in)
	if t.delimiter == 0 {
		t.delimiter = headerDelimiter(text)
	}
	header := func(names []string) error {
		for _, name := range names {
			t.columns = append(t.columns, csvColumn{name: name, quotedName: quoteJSON(name), kind: t.declared[name], decimalComma: t.delimiter == ';'})
		}
		return nil
	}
	err := f.readTable(text, header, func(line int, cells []string) error {
		for i := range min(len(cells), len(t.columns)) {
			t.columns[i].observe(line, cells[i])
		}
		return nil
	})
	for i := 0; i < len(t.columns) && err == nil; i++ {
		err = t.columns[i].decide()
	}
	return err
}

// firstDelimiter matches up to the first comma, semicolon or tab of the first row that is not in quotes.
var firstDelimiter = regexp.MustCompile(`^[\r\n ]*(?:"[^"]*"|[^",;\t\n])*([,;\t])`)

// headerDelimiter returns what ends the first column's name. Spreadsheets choose it by their locale.
func headerDelimiter(text *bufio.Reader) rune {
	if match := firstDelimiter.FindSubmatch(peek(text)); match != nil {
		return rune(match[1][0])
	}
	return ','
}

// splitCSV passes on each row as a JSON object.
func (f *inputFormat) splitCSV(text io.Reader, each rowFunc) error {
	columns := f.table.columns
	header := func(names []string) error {
		if !slices.EqualFunc(names, columns, func(name string, c csvColumn) bool { return name == c.name }) {
			return errors.New("has changed while it was being read")
		}
		return nil
	}
	var object []byte
	return f.readTable(text, header, func(line int, cells []string) error {
		object = append(object[:0], '{')
		for i := range columns {
			if columns[i].name == "" {
				continue
			}
			value, err := columns[i].encode(cells[i])
			if err != nil {
				return fmt.Errorf("line %d %w", line, err)
			}
			object = append(append(object, columns[i].quotedName...), ':')
			object = append(append(object, value...), ',')
		}
		object[len(object)-1] = '}'
		return each(line, object)
	})
}

// describe lists the columns with their types, as --types takes them.
func (t *csvTable) describe() string {
	var types []string
	for _, c := range t.columns {
		if c.name != "" {
			types = append(types, c.name+"="+c.kind)
		}
	}
	return strings.Join(types, ",")
}
