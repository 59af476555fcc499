package conversion

import (
	"encoding/json"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/view"
	"github.com/crd-lifeguard/crd-lifeguard/test/corpus"
)

// BenchmarkSamples converts every sample to every other version, without HTTP. With CRD_CORPUS it
// runs on objects that the code was not tuned to.
func BenchmarkSamples(b *testing.B) {
	type job struct {
		conversion
		body []byte
	}
	var jobs []job
	size := 0
	for _, entry := range append(corpus.Own(b), corpus.Real(b)...) {
		converter := view.NewConverter(entry.CRD)
		for _, sample := range entry.Samples {
			raw, err := json.Marshal(sample)
			if err != nil {
				b.Fatal(err)
			}
			for _, version := range entry.CRD.Spec.Versions {
				if to := entry.CRD.Spec.Group + "/" + version.Name; to != sample.GetAPIVersion() {
					jobs = append(jobs, job{conversion{converter, to, []byte(`"` + to + `"`), "id"}, []byte(reviewOf("v1", string(raw)))})
					size += len(raw)
				}
			}
		}
	}
	b.SetBytes(int64(size))
	var out []byte
	var parsed view.Object
	for b.Loop() {
		for _, j := range jobs {
			request, err := readReview(j.body)
			if err != nil {
				b.Fatal(err)
			}
			out = j.appendConverted(out[:0], request.objects[0], &parsed)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*len(jobs)), "µs/object")
}
