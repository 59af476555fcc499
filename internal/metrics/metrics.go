// Package metrics defines what the server exports. No label takes a value that users choose.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics are documented in docs/operations.md. Whoever counts under a label starts it at zero, or the first
// count would not show in increase().
type Metrics struct {
	InForce            prometheus.Gauge
	Verdicts           *prometheus.CounterVec
	AdmissionSeconds   *prometheus.HistogramVec
	Conversions        *prometheus.CounterVec
	ConvertedObjects   prometheus.Counter
	ConversionSeconds  prometheus.Histogram
	FinalizersReleased prometheus.Counter
	CertificateExpiry  prometheus.Gauge
	SnapshotLimit      prometheus.Gauge

	// Only the leader sets these.
	CRDs            *prometheus.GaugeVec
	GuardedReleases prometheus.Gauge
	MissingObjects  prometheus.Gauge
	Snapshots       prometheus.Gauge
	SnapshotBytes   prometheus.Gauge
}

// New registers the metrics. stuckCRDs is called at each scrape.
func New(registry prometheus.Registerer, stuckCRDs func() float64) *Metrics {
	with := promauto.With(prometheus.WrapRegistererWithPrefix("crd_lifeguard_", registry))
	gauge := func(name, help string) prometheus.Gauge {
		return with.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "stuck_crds", Help: "CRDs that have been Terminating for over a minute."}, stuckCRDs)
	return &Metrics{
		InForce: gauge("guard_in_force", "1 if this replica's last dry run showed the guard to be in force."),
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
		FinalizersReleased: with.NewCounter(prometheus.CounterOpts{
			Name: "finalizers_released_total", Help: "Objects from which a safe finalizer was removed.",
		}),
		CertificateExpiry: gauge("certificate_expiry_timestamp_seconds", "When the serving certificate expires."),
		SnapshotLimit:     gauge("snapshot_limit_bytes", "The most that all snapshots may take."),

		CRDs: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "crds", Help: "CRDs by state, from the leader.",
		}, []string{"state"}),
		GuardedReleases: gauge("guarded_releases", "Releases in the guard's registration, from the leader."),
		MissingObjects:  gauge("missing_objects", "Objects of lifeguard's chart that are gone, from the leader."),
		Snapshots:       gauge("snapshots", "Stored snapshots, from the leader."),
		SnapshotBytes:   gauge("snapshot_bytes", "What all snapshots take, from the leader."),
	}
}

// ResetLeaders clears what only the leader sets.
func (m *Metrics) ResetLeaders() {
	m.CRDs.Reset()
	for _, gauge := range []prometheus.Gauge{m.GuardedReleases, m.MissingObjects, m.Snapshots, m.SnapshotBytes} {
		gauge.Set(0)
	}
}
