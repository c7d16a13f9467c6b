package postgres

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"
)

// maxNesting bounds the pointers, Valuers and array dimensions around a value, which may form a cycle.
const maxNesting = 16

var pgtypePath = reflect.TypeFor[pgtype.Numeric]().PkgPath()

// A fitting is what becomes of a value in its target. Left to themselves, pgx and PostgreSQL round and cut in silence.
type fitting struct {
	replacement any    // what to send in place of the value, or nil
	loss        string // what the target does not keep of a time
}

// fit returns an error if the target would hold another number or text than the value.
func (t target) fit(value any) (f fitting, err error) {
	if _, isText := value.(string); isText && (t.isArray || t.isInteger()) {
		return f, nil // An array's text is no one element's, and PostgreSQL refuses an integer's unless it is exact.
	}
	if t.isArray {
		f, err = t.fitElements(value, 0)
	} else {
		f, err = t.fitOne(value)
	}
	if err != nil {
		return f, fmt.Errorf("%s %w", t.name, err)
	}
	return f, nil
}

func (t target) fitElements(value any, depth int) (fitting, error) {
	list := reflect.Indirect(reflect.ValueOf(value))
	isList := list.Kind() == reflect.Slice || list.Kind() == reflect.Array
	if !isList || list.Type().Elem().Kind() == reflect.Uint8 || depth > maxNesting {
		return t.fitOne(value)
	}
	var whole fitting
	elements := make([]any, list.Len())
	for i := range elements {
		elements[i] = list.Index(i).Interface()
		f, err := t.fitElements(elements[i], depth+1)
		if err != nil {
			return f, err
		}
		if f.loss != "" {
			whole.loss = f.loss
		}
		if f.replacement != nil {
			elements[i], whole.replacement = f.replacement, elements
		}
	}
	if depth == 0 && whole.replacement != nil {
		literal, err := t.arrayLiteral(elements)
		return fitting{replacement: literal, loss: whole.loss}, err
	}
	return whole, nil
}

// arrayLiteral makes text of a list whose elements were replaced. pgx takes no lists of lists of mixed types.
func (t target) arrayLiteral(elements []any) (string, error) {
	array := pgtype.Array[any]{Elements: []any{elements}, Valid: true}
	for len(array.Elements) > 0 {
		first, isList := array.Elements[0].([]any)
		if !isList {
			break
		}
		array.Dims = append(array.Dims, pgtype.ArrayDimension{Length: int32(len(first)), LowerBound: 1})
		var inner []any
		for _, element := range array.Elements {
			list, _ := element.([]any)
			if len(list) != len(first) {
				return "", errors.New("needs lists of one length and type")
			}
			inner = append(inner, list...)
		}
		array.Elements = inner
	}
	types := pgtype.NewMap()
	arrayOID := uint32(pgtype.TextArrayOID)
	if element, known := types.TypeForOID(t.oid); known {
		arrayType, _ := types.TypeForName("_" + element.Name)
		arrayOID = arrayType.OID
	}
	text, err := types.Encode(arrayOID, pgtype.TextFormatCode, array, nil)
	return string(text), err
}

func (t target) fitOne(value any) (fitting, error) {
	switch t.oid {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.NumericOID, moneyOID, pgtype.Float4OID, pgtype.Float8OID:
		return t.fitNumber(t.unwrap(value))
	case pgtype.DateOID, pgtype.TimeOID, pgtype.TimetzOID, pgtype.TimestampOID, pgtype.TimestamptzOID, pgtype.IntervalOID:
		return t.fitTime(t.unwrap(value))
	case pgtype.UUIDOID:
		v := reflect.ValueOf(t.unwrap(value))
		if v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8 && v.Len() == 16 {
			return fitting{replacement: [16]byte(v.Bytes())}, nil // In a COPY, pgx would take a slice for text.
		}
		return fitting{}, t.checkLength(v)
	case pgtype.NameOID, pgtype.QCharOID, pgtype.VarcharOID:
		return fitting{}, t.checkLength(reflect.ValueOf(t.unwrap(value)))
	}
	return fitting{}, nil
}

// checkLength covers the types that would cut or pad a value.
func (t target) checkLength(v reflect.Value) error {
	isText := v.Kind() == reflect.String
	isBytes := v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8 && !v.IsNil()
	switch {
	case t.oid == pgtype.UUIDOID && isBytes && v.Len() != 16:
		return fmt.Errorf("takes 16 bytes, and got %d: pass a UUID's text as a string", v.Len())
	case t.oid == pgtype.NameOID && (isText || isBytes) && v.Len() > maxIdentifier,
		t.oid == pgtype.QCharOID && (isText || isBytes) && v.Len() > 1,
		// PostgreSQL refuses other text that is too long, but drops spaces.
		t.oid == pgtype.VarcharOID && isText && t.modifier >= 0 && utf8.RuneCountInString(v.String()) > int(t.modifier-modifierOffset):
		return fmt.Errorf("is too short for a text of %d bytes", v.Len())
	}
	return nil
}

// unwrap returns what a pointer or a Valuer stands for, or nil if that is null. It also returns nil if a Valuer
// fails, which pgx will report.
func (t target) unwrap(value any) any {
	for range maxNesting {
		v := reflect.ValueOf(value)
		if v.Kind() == reflect.Pointer && v.IsNil() {
			return nil
		}
		var err error
		// A value may have several of these methods. pgx asks the one that suits the target.
		integer, isInteger := value.(pgtype.Int64Valuer)
		numeric, isNumeric := value.(pgtype.NumericValuer)
		float, isFloat := value.(pgtype.Float64Valuer)
		valuer, isValuer := value.(driver.Valuer)
		switch {
		case v.Kind() == reflect.Pointer && v.Type().Elem().PkgPath() == pgtypePath:
			value = v.Elem().Interface()
		case isValuer && v.Type().PkgPath() == pgtypePath:
			value, err = valuer.Value()
		case isInteger && (t.isInteger() || !isNumeric && !isFloat):
			value, err = integer.Int64Value()
		case isFloat && (t.isFloat() || !isNumeric):
			value, err = float.Float64Value()
		case isNumeric:
			value, err = numeric.NumericValue()
		case isValuer:
			value, err = valuer.Value()
		case v.Kind() == reflect.Pointer:
			value = v.Elem().Interface()
		default:
			return value
		}
		if err != nil {
			return nil
		}
	}
	return nil
}
