package harness

import (
	"context"
	"slices"
	"strconv"
	"strings"
)

// APIServerMetric sums the samples of one of the API server's metrics that have all the labels, each given as
// in the metrics' text: resource="secrets".
func (c *Cluster) APIServerMetric(name string, labels ...string) float64 {
	c.Helper()
	metrics, err := c.Clients.RESTClient().Get().AbsPath("/metrics").DoRaw(context.Background())
	Check(c, err)
	var sum float64
	for line := range strings.Lines(string(metrics)) {
		lacks := func(label string) bool { return !strings.Contains(line, label) }
		if !strings.HasPrefix(line, name+"{") || slices.ContainsFunc(labels, lacks) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		Check(c, err)
		sum += value
	}
	return sum
}
