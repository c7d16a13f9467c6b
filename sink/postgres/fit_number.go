package postgres

import (
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// moneyScale is that of money in most locales.
const moneyScale = 2

func (t target) fitNumber(value any) (fitting, error) {
	v := reflect.ValueOf(value)
	scale, hasScale := t.scale()
	isFloat := t.isFloat()
	switch {
	case v.Kind() == reflect.Float32 && isFloat, v.Kind() == reflect.Float64 && t.oid == pgtype.Float8OID:
		return fitting{}, nil
	case v.CanFloat() && (math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)):
		if t.isInteger() {
			return fitting{}, fmt.Errorf("cannot hold %v", value)
		}
		return fitting{}, nil
	}
	var f fitting
	if _, isDuration := value.(time.Duration); isDuration {
		f.loss = "the unit of a time.Duration, which is written as nanoseconds"
	}
	if v.CanInt() && !isFloat && scale >= 0 {
		return f, nil
	}

	number, replace := t.exactNumber(value)
	if number == nil {
		return f, nil // pgx or PostgreSQL will refuse it, unless it is null or a word such as NaN.
	}
	decimals, finite := number.FloatPrec()
	if !finite {
		return f, fmt.Errorf("cannot hold %.40s, whose decimals never end: round it first", number)
	}
	text := number.FloatString(decimals)
	if isFloat && !t.floatHolds(text, decimals) || hasScale && !hasAtMostScale(text, decimals, scale) {
		return f, fmt.Errorf("cannot hold %.40s exactly: round it first, or widen the type", text)
	}
	if replace {
		f.replacement = text
	}
	return f, nil
}

// exactNumber returns the number that a value means, or nil. It also reports whether pgx would fail to send just that.
func (t target) exactNumber(value any) (number *big.Rat, replace bool) {
	switch n := value.(type) {
	case big.Rat:
		return &n, true
	case big.Int:
		return new(big.Rat).SetInt(&n), true
	case big.Float:
		number, _ = new(big.Rat).SetString(n.Text('g', -1))
		return number, true
	}
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return new(big.Rat).SetInt64(v.Int()), false
	case v.CanUint():
		return new(big.Rat).SetUint64(v.Uint()), false
	case v.CanFloat() && (t.isInteger() && v.Float() == math.Trunc(v.Float()) || t.oid == pgtype.Float4OID && v.Float() == float64(float32(v.Float()))):
		return new(big.Rat).SetFloat64(v.Float()), true
	case v.CanFloat():
		// A float means the shortest decimal that reads back as it: 19.99, and not 19.989999999999998.
		number, _ = new(big.Rat).SetString(strconv.FormatFloat(v.Float(), 'g', -1, v.Type().Bits()))
		return number, true
	case v.Kind() == reflect.String:
		number, _ = new(big.Rat).SetString(strings.TrimSpace(v.String()))
	}
	return number, false
}

func (t target) isInteger() bool {
	return t.oid == pgtype.Int2OID || t.oid == pgtype.Int4OID || t.oid == pgtype.Int8OID
}

func (t target) isFloat() bool { return t.oid == pgtype.Float4OID || t.oid == pgtype.Float8OID }

// scale returns how many decimals the target keeps, if it has a limit. A scale of -2 keeps hundreds.
func (t target) scale() (int, bool) {
	switch {
	case t.oid == moneyOID:
		return moneyScale, true
	case t.oid == pgtype.NumericOID && t.modifier >= 0:
		const unusedBits = 32 - 11 // The scale is the modifier's lowest 11 bits, with a sign.
		return int((t.modifier - modifierOffset) << unusedBits >> unusedBits), true
	}
	return 0, t.isInteger()
}

func hasAtMostScale(text string, decimals, scale int) bool {
	if decimals > 0 || scale >= 0 {
		return decimals <= scale
	}
	return text == "0" || strings.HasSuffix(text, strings.Repeat("0", -scale))
}

// floatHolds reports whether the nearest float of the target's size prints as the number, to the number's digits or at
// its shortest. PostgreSQL's own text for a float is one of those.
func (t target) floatHolds(text string, decimals int) bool {
	bits := 64
	if t.oid == pgtype.Float4OID {
		bits = 32
	}
	nearest, err := strconv.ParseFloat(text, bits)
	if err != nil {
		return false
	}
	if strconv.FormatFloat(nearest, 'f', decimals, bits) == text || strconv.FormatFloat(nearest, 'f', -1, bits) == text {
		return true
	}
	digits := strings.Trim(text, "-0") // of a whole number, without the zeros that only give its size
	rounded, _, _ := strings.Cut(strconv.FormatFloat(math.Abs(nearest), 'e', len(digits)-1, bits), "e")
	return decimals == 0 && strings.Replace(rounded, ".", "", 1) == digits
}
