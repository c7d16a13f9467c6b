package table

import (
	"fmt"
	"math/big"
	"reflect"
	"regexp"
	"strconv"

	"github.com/parquet-go/parquet-go"
)

const (
	// The most digits that fit 4, 8 and 16 bytes. Few readers take more.
	digitsIn32, digitsIn64, maxDigits = 9, 18, 38
	wideBytes                         = 16
	// longestNumber bounds the work for a text that cannot fit anyway.
	longestNumber = 1000
)

var (
	decimalOption = regexp.MustCompile(`^decimal\((\d{1,2}), ?(\d{1,2})\)$`)
	// decimalText is narrower than what big.Rat parses, which includes 0x10, 1_0 and 1e999999.
	decimalText = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?$`)
	ratType     = reflect.TypeFor[big.Rat]()
)

func decimalLeaf(t reflect.Type, option string, isText bool) (*leaf, error) {
	var precision, scale int
	if match := decimalOption.FindStringSubmatch(option); match != nil {
		precision, _ = strconv.Atoi(match[1])
		scale, _ = strconv.Atoi(match[2])
	}
	if precision < 1 || precision > maxDigits || scale > precision {
		return nil, fmt.Errorf("the option %q must read decimal(PRECISION,SCALE), with a precision from 1 to %d and a scale up to that", option, maxDigits)
	}
	// An integer is refused, since some would mean 125 by it and others 1.25.
	if !isText && t.Kind() != reflect.String && !reflect.Zero(t).CanFloat() {
		return nil, fmt.Errorf("a decimal comes from a string, a float, a big.Rat or an encoding.TextMarshaler, and %s is none", t)
	}
	physical, bits := parquet.FixedLenByteArrayType(wideBytes), 8*wideBytes
	if precision <= digitsIn32 {
		physical, bits = parquet.Int32Type, 32
	} else if precision <= digitsIn64 {
		physical, bits = parquet.Int64Type, 64
	}
	factor, limit, wrap := powerOf(10, scale), powerOf(10, precision), powerOf(2, bits)
	name := fmt.Sprintf("decimal(%d,%d)", precision, scale)
	return &leaf{name, parquet.Decimal(scale, precision, physical), func(out []byte, v reflect.Value) ([]byte, error) {
		number, text, err := numberOf(v, isText)
		if err != nil {
			return nil, err
		}
		scaled := new(big.Int).Mul(number.Num(), factor)
		scaled, rest := scaled.QuoRem(scaled, number.Denom(), new(big.Int))
		switch {
		case rest.Sign() != 0:
			return nil, fmt.Errorf("cannot hold %.50s exactly: round it first, or raise the scale", text)
		case scaled.CmpAbs(limit) >= 0:
			return nil, fmt.Errorf("is too small for %.50s: raise the precision", text)
		case bits <= 64:
			return appendBits(out, uint64(scaled.Int64()), bits), nil
		}
		twosComplement := scaled.Mod(scaled, wrap)
		return appendSized(out, twosComplement.FillBytes(make([]byte, wideBytes))), nil
	}}, nil
}

func powerOf(base int64, exponent int) *big.Int {
	return new(big.Int).Exp(big.NewInt(base), big.NewInt(int64(exponent)), nil)
}

// numberOf returns the number that a value means, and its text.
func numberOf(v reflect.Value, isText bool) (number *big.Rat, text string, err error) {
	switch {
	case v.Type() == ratType:
		number = v.Addr().Interface().(*big.Rat)
		return number, number.RatString(), nil
	case isText:
		if text, err = textOf(v); err != nil {
			return nil, "", err
		}
	case v.CanFloat():
		// A float means the shortest decimal that reads back as it: 19.99, and not 19.989999999999998.
		text = strconv.FormatFloat(v.Float(), 'g', -1, v.Type().Bits())
	default:
		text = v.String()
	}
	if len(text) <= longestNumber && decimalText.MatchString(text) {
		number, _ = new(big.Rat).SetString(text)
	}
	if number == nil {
		return nil, "", fmt.Errorf("cannot hold %.50q, which is no decimal number", text)
	}
	return number, text, nil
}
