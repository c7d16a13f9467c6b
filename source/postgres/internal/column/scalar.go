package column

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

func misfit(text string, into reflect.Value) error {
	return fmt.Errorf("%.60q does not fit a %s", text, into.Type())
}

func parseString(text string, into reflect.Value) error {
	into.SetString(text)
	return nil
}

func formatString(value reflect.Value) (string, error) { return value.String(), nil }

func parseBool(text string, into reflect.Value) error {
	if text != "t" && text != "f" {
		return misfit(text, into)
	}
	into.SetBool(text == "t")
	return nil
}

func formatBool(value reflect.Value) (string, error) {
	return strconv.FormatBool(value.Bool())[:1], nil
}

// withoutZeroFraction makes 20 of 20.00.
func withoutZeroFraction(text string) string {
	if whole, fraction, found := strings.Cut(text, "."); found && strings.Trim(fraction, "0") == "" {
		return whole
	}
	return text
}

func parseInteger(text string, into reflect.Value) error {
	digits := withoutZeroFraction(text)
	if into.CanInt() {
		if n, err := strconv.ParseInt(digits, 10, into.Type().Bits()); err == nil {
			into.SetInt(n)
			return nil
		}
	} else if n, err := strconv.ParseUint(digits, 10, into.Type().Bits()); err == nil {
		into.SetUint(n)
		return nil
	}
	return misfit(text, into)
}

func formatInteger(value reflect.Value) (string, error) {
	if value.CanInt() {
		return strconv.FormatInt(value.Int(), 10), nil
	}
	return strconv.FormatUint(value.Uint(), 10), nil
}

// parseFloat takes a number only if the float has all of its digits. So 19.99 fits, and 2^53+1 does not.
func parseFloat(text string, into reflect.Value) error {
	f, err := strconv.ParseFloat(text, into.Type().Bits())
	if err != nil || !hasDigits(f, into.Type().Bits(), text) {
		return misfit(text, into)
	}
	into.SetFloat(f)
	return nil
}

func hasDigits(f float64, bits int, text string) bool {
	shortest := strconv.FormatFloat(f, 'g', -1, bits)
	if shortest == text || math.IsNaN(f) || math.IsInf(f, 0) {
		return true
	}
	// PostgreSQL may print a float with more digits than it needs, as 1e23 with 9.999999999999999e+22.
	given := significand(text)
	return given == significand(shortest) || given == significand(strconv.FormatFloat(f, 'e', max(len(given)-1, 0), bits))
}

// significand makes 105 of -0.01050e7.
func significand(number string) string {
	mantissa, _, _ := strings.Cut(number, "e")
	return strings.Trim(strings.Replace(mantissa, ".", "", 1), "+-0")
}

func formatFloat(value reflect.Value) (string, error) {
	text := strconv.FormatFloat(value.Float(), 'g', -1, value.Type().Bits())
	return strings.Replace(strings.TrimPrefix(text, "+"), "Inf", "Infinity", 1), nil
}

func formatRat(value reflect.Value) (string, error) {
	r := value.Addr().Interface().(*big.Rat)
	digits, exact := r.FloatPrec()
	if !exact {
		return "", fmt.Errorf("%v is no decimal number", r)
	}
	return r.FloatString(digits), nil
}

func parseBytes(text string, into reflect.Value) error {
	digits, isHex := strings.CutPrefix(text, `\x`)
	raw, err := hex.AppendDecode([]byte{}, []byte(digits))
	if !isHex || err != nil {
		return errors.New("it is no bytea: use a string")
	}
	into.SetBytes(raw)
	return nil
}

func formatBytes(value reflect.Value) (string, error) {
	return `\x` + hex.EncodeToString(value.Bytes()), nil
}

// The source's sessions print times in UTC.
const zonedLayout = "2006-01-02 15:04:05.999999999-07"

func parseTime(text string, into reflect.Value) error {
	layout := time.DateTime
	if len(text) == len(time.DateOnly) {
		layout = time.DateOnly
	} else if strings.HasSuffix(text, "+00") {
		layout = zonedLayout
	}
	at, err := time.Parse(layout, text)
	if err != nil {
		return fmt.Errorf("%w, which takes the years 1 to 9999: use a string", misfit(text, into))
	}
	*into.Addr().Interface().(*time.Time) = at.UTC()
	return nil
}

func formatTime(value reflect.Value) (string, error) {
	return value.Addr().Interface().(*time.Time).UTC().Format(zonedLayout), nil
}

// parseDuration takes a time of day, or an interval without months. A day counts as 24 hours.
func parseDuration(text string, into reflect.Value) error {
	const day = 24 * time.Hour
	const most = float64(math.MaxInt64) / 2 // of each part, so that their sum fits too
	var interval pgtype.Interval
	err := interval.Scan(text)
	tooLong := math.Abs(float64(interval.Days))*float64(day) > most || math.Abs(float64(interval.Microseconds))*float64(time.Microsecond) > most
	isInterval := strings.Contains(text, ":") || strings.Contains(text, "day")
	if err != nil || !isInterval || interval.Months != 0 || tooLong {
		return misfit(text, into)
	}
	into.SetInt(int64(time.Duration(interval.Days)*day + time.Duration(interval.Microseconds)*time.Microsecond))
	return nil
}

func formatDuration(value reflect.Value) (string, error) {
	d := time.Duration(value.Int())
	if d%time.Microsecond != 0 {
		return "", fmt.Errorf("%v is finer than a microsecond", d)
	}
	text, err := pgtype.Interval{Microseconds: d.Microseconds(), Valid: true}.Value()
	return fmt.Sprint(text), err
}
