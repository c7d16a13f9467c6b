package registry_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lockstep-streams/lockstep/internal/jsonform"
	"github.com/lockstep-streams/lockstep/processor/codec/registry"
	"github.com/lockstep-streams/lockstep/processor/codec/registry/avro"
)

func TestEachCaseOfOneOfIsShownAndTakenAsJSON(t *testing.T) {
	c := must(registry.OneOf(events(startRegistry(t), false)...))
	form := jsonform.Values(c)
	want := []string{
		`{"registry_test.ordered":{"v":1}}`, `{"registry_test.refunded":{"v":2}}`, `{"registry_test.shipped":{"V":3}}`,
		`{"registry_test.returned":{"V":4}}`, `{"wrapperspb.Int64Value":"5"}`, `{"wrapperspb.StringValue":"6"}`,
	}
	for i, event := range someEvents() {
		encoded := must(c.Append(nil, event))
		if shown := must(form.Show(encoded)); string(shown.JSON) != want[i] || shown.Bytes != nil {
			t.Errorf("%v is shown as %s with the bytes %q", event, shown.JSON, shown.Bytes)
		}
		if back, err := form.Parse([]byte(want[i])); string(back) != string(encoded) {
			t.Errorf("%s is taken as %q, %v", want[i], back, err)
		}
	}
	if _, err := form.Parse([]byte(`{"v":1}`)); !strings.Contains(fmt.Sprint(err), "named after its type") {
		t.Errorf("a value without its type gives %v", err)
	}
}

func TestAvroIsShownAndTakenInItsOwnJSON(t *testing.T) {
	type part struct {
		N int32 `avro:"n"`
	}
	type order struct {
		Note  *string         `avro:"note"`
		Parts []part          `avro:"parts"`
		Named map[string]part `avro:"named"`
		Spare *part           `avro:"spare"`
	}
	schema := `{"type":"record","name":"Order","fields":[{"name":"note","type":["null","string"]},
		{"name":"parts","type":{"type":"array","items":{"type":"record","name":"Part","fields":[{"name":"n","type":"int"}]}}},
		{"name":"named","type":{"type":"map","values":"Part"}},{"name":"spare","type":["null","Part"]},{"name":"extra","type":"int","default":0}]}`
	form := jsonform.Values(must(avro.Codec[order](startRegistry(t).subject("orders", schema))))
	const text = `{"note":{"string":"é"},"parts":[{"n":1}],"named":{"a":{"n":2}},"spare":{"Part":{"n":3}},"extra":0}`
	if shown := must(form.Show(must(form.Parse([]byte(text))))); string(shown.JSON) != text || shown.Bytes != nil {
		t.Errorf("it is shown as %s with the bytes %q", shown.JSON, shown.Bytes)
	}
	for _, c := range []struct{ old, edited, want string }{
		{`"extra"`, `"extras"`, `no field "extras"`},
		{`"n":1`, `"n":1,"m":1`, `no field "m"`},
		{`"n":2`, `"n":2,"m":1`, `no field "m"`},
		{`"n":3`, `"n":3,"m":1`, `no field "m"`},
		{`"n":1`, `"n":2147483648`, "2147483648"},
		{`"extra":0`, `"extra":1`, "does not keep all of it"},
	} {
		if _, err := form.Parse([]byte(strings.Replace(text, c.old, c.edited, 1))); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s gives %v, want %q", c.edited, err, c.want)
		}
	}
}
