package conversion

import (
	"encoding/json"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/view"
	"github.com/crd-lifeguard/crd-lifeguard/internal/metrics"
	"github.com/crd-lifeguard/crd-lifeguard/test/corpus"
)

const gadgetsV1 = "fixtures.example/v1"

func reviewOf(version, objects string) string {
	return `{"kind":"ConversionReview","apiVersion":"apiextensions.k8s.io/` + version +
		`","request":{"uid":"u","desiredAPIVersion":"` + gadgetsV1 + `","objects":[` + objects + `]}}`
}

type answered struct {
	APIVersion string
	Response   struct {
		UID              string
		Result           struct{ Status string }
		ConvertedObjects []map[string]json.RawMessage
	}
}

func answerWith(t *testing.T, converter *view.Converter, request *review) (got answered) {
	recorder := httptest.NewRecorder()
	NewEndpoint(nil, metrics.New(prometheus.NewRegistry(), nil)).answer(recorder, request, conversion{converter, gadgetsV1, []byte(`"` + gadgetsV1 + `"`), "id"})
	if err := json.Unmarshal(recorder.Body.Bytes(), &got); err != nil {
		t.Fatalf("%v in %s", err, recorder.Body)
	}
	return got
}

func TestBothReviewVersionsAndObjectsWithoutMetadata(t *testing.T) {
	converter := view.NewConverter(corpus.Own(t)[0].CRD)
	// Enough of them that the answer is sent in parts.
	objects := strings.Repeat(`{ "apiVersion" : "`+gadgetsV1+`", "metadata":{}, "spec":{"n":9007199254740993}},`, 5000) + `{"apiVersion":"` + gadgetsV1 + `"},{}`
	for _, version := range []string{"v1", "v1beta1"} {
		request, err := readReview([]byte(reviewOf(version, objects)))
		if err != nil {
			t.Fatal(err)
		}
		got := answerWith(t, converter, request)
		converted := got.Response.ConvertedObjects
		if diff := cmp.Diff(
			[]any{"apiextensions.k8s.io/" + version, "u", "Success", 5002, `{"n":9007199254740993}`, "{}", `"` + gadgetsV1 + `"`},
			[]any{got.APIVersion, got.Response.UID, got.Response.Result.Status, len(converted),
				string(converted[4999]["spec"]), string(converted[5000]["metadata"]), string(converted[5001]["apiVersion"])},
		); diff != "" {
			t.Error(diff)
		}
	}
}

func TestAnObjectConvertsTheSameWhereverItsEnvelopeStands(t *testing.T) {
	converter := view.NewConverter(corpus.Own(t)[0].CRD)
	const version, metadata, spec = `"apiVersion":"fixtures.example/v1alpha1"`, `"metadata":{"uid":"u"}`, `"spec":{"gone":1}`
	var objects []string
	for _, members := range [][]string{{version, metadata, spec}, {version, spec, metadata}, {spec, metadata, version}} {
		objects = append(objects, "{"+strings.Join(members, ",")+"}")
	}
	// One after another, so that the second also shows that nothing of the first is left.
	objects = append(objects, `{`+version+`,"kind":"Gadget","metadata":{"uid":"v","annotations":{"a":"b"}} }`, objects[0])
	request, err := readReview([]byte(reviewOf("v1", strings.Join(objects, ","))))
	if err != nil {
		t.Fatal(err)
	}
	converted := answerWith(t, converter, request).Response.ConvertedObjects
	if !strings.Contains(string(converted[0]["metadata"]), `\"content\":{\"spec\":{\"gone\":1}}}`) {
		t.Errorf("the original is not in %s", converted[0]["metadata"])
	}
	for _, i := range []int{1, 2, 4} {
		if diff := cmp.Diff(converted[0], converted[i]); diff != "" {
			t.Errorf("object %d: %s", i, diff)
		}
	}
}

func FuzzReview(f *testing.F) {
	f.Add(reviewOf("v1", `{"apiVersion":"fixtures.example/v1alpha1","kind":"Gadget","metadata":{"annotations":{"a":"b"}},"spec":{"ports":[{"name":"a"},null],"size":1}}`))
	f.Add(reviewOf("v1beta1", `{"apiVersion":"`+gadgetsV1+`","metadata":{}},{"metadata":7}`))
	converter := view.NewConverter(corpus.Own(f)[0].CRD)
	f.Fuzz(func(t *testing.T, body string) {
		request, err := readReview([]byte(body))
		if err != nil {
			return
		}
		if !json.Valid([]byte(body)) {
			t.Fatal("invalid JSON was accepted")
		}
		converted := answerWith(t, converter, request).Response.ConvertedObjects
		if len(converted) != len(request.objects) {
			t.Fatalf("got %d objects for %d", len(converted), len(request.objects))
		}
		for _, object := range converted {
			if string(object["apiVersion"]) != `"`+gadgetsV1+`"` || object["metadata"][0] != '{' {
				t.Fatalf("the API server would reject %s", object)
			}
		}
	})
}
