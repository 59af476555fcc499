package rawjson

import (
	"encoding/json"
	"reflect"
	"testing"
)

var objects = []string{
	`{}`,
	` { "a" : 1 , "b" : [ true , null , -1.5e3 ] } `,
	`{"a\"":"\\","b":"}\\\"]","c":{"d":[{},[]],"e":":,"},"f":0}`,
	"{\n\t\"é\": \"\\u00e9\",\r\n\"\": false\n}",
}

// FuzzMembers holds the cursor to the standard decoder. On other input it must only end.
func FuzzMembers(f *testing.F) {
	for _, object := range objects {
		for end := range len(object) + 1 {
			f.Add([]byte(object[:end]))
		}
	}
	f.Add([]byte(`{"a":}]]}:"\`))
	f.Fuzz(func(t *testing.T, input []byte) {
		got := map[string]json.RawMessage{}
		for quoted, value := range Members(input) {
			var name string
			_ = json.Unmarshal(quoted, &name)
			got[name] = value
		}
		var want map[string]json.RawMessage
		if json.Unmarshal(input, &want) == nil && want != nil && !reflect.DeepEqual(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestDepth(t *testing.T) {
	for i, want := range []int{1, 2, 4, 1} {
		if got := Depth([]byte(objects[i])); got != want {
			t.Errorf("%s: got %d, want %d", objects[i], got, want)
		}
	}
}

func TestWithoutMetadata(t *testing.T) {
	for object, want := range map[string]string{
		`{"metadata": {"x": [1], "name": "x"}, "spec": {"x": 1}}`: `{"metadata":{"name":"x"},"spec":{"x": 1}}`,
		`{"metadata":{"x":1}}`:    `{"metadata":{}}`,
		`{"metadata":null,"x":1}`: `{"metadata":null,"x":1}`,
	} {
		if got := WithoutMetadata(nil, []byte(object), "x"); string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestQuoteValid(t *testing.T) {
	for _, object := range objects {
		if got, want := QuoteValid([]byte("x"), []byte(object)), Quote([]byte("x"), object); string(got) != string(want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
