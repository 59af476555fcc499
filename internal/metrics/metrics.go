// Package metrics defines what the server exports. No label takes a value that users choose.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics are documented in docs/operations.md.
type Metrics struct {
	Verdicts           *prometheus.CounterVec
	AdmissionSeconds   *prometheus.HistogramVec
	Conversions        *prometheus.CounterVec
	ConvertedObjects   prometheus.Counter
	ConversionSeconds  prometheus.Histogram
	CRDs               *prometheus.GaugeVec
	GuardedReleases    prometheus.Gauge
	FinalizersReleased prometheus.Counter
	CertificateExpiry  prometheus.Gauge
}

// New registers the metrics.
func New(registry prometheus.Registerer) *Metrics {
	with := promauto.With(prometheus.WrapRegistererWithPrefix("crd_lifeguard_", registry))
	return &Metrics{
		Verdicts: with.NewCounterVec(prometheus.CounterOpts{
			Name: "verdicts_total", Help: "Verdicts, by what was asked and what came of it.",
		}, []string{"action", "outcome"}),
		AdmissionSeconds: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "admission_duration_seconds", Help: "Time to answer an admission review.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
		}, []string{"webhook"}),
		Conversions: with.NewCounterVec(prometheus.CounterOpts{
			Name: "conversion_reviews_total", Help: "Conversion reviews, by outcome.",
		}, []string{"outcome"}),
		ConvertedObjects: with.NewCounter(prometheus.CounterOpts{
			Name: "converted_objects_total", Help: "Objects converted.",
		}),
		ConversionSeconds: with.NewHistogram(prometheus.HistogramOpts{
			Name: "conversion_duration_seconds", Help: "Time to answer a conversion review.",
			Buckets: prometheus.ExponentialBuckets(0.00005, 4, 9),
		}),
		CRDs: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "crds", Help: "CRDs by state, from the leader.",
		}, []string{"state"}),
		GuardedReleases: with.NewGauge(prometheus.GaugeOpts{
			Name: "guarded_releases", Help: "Releases in the guard's registration, from the leader.",
		}),
		FinalizersReleased: with.NewCounter(prometheus.CounterOpts{
			Name: "finalizers_released_total", Help: "Objects from which a safe finalizer was removed.",
		}),
		CertificateExpiry: with.NewGauge(prometheus.GaugeOpts{
			Name: "certificate_expiry_timestamp_seconds", Help: "When the serving certificate expires.",
		}),
	}
}
