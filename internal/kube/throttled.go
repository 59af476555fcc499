package kube

import (
	"math/rand/v2"
	"net/http"
	"strings"
)

// throttledAttempts take about 3 s together. The last 429 is left to client-go.
const throttledAttempts = 6

// SpreadThrottledReads sends a read again, at a random time, after API priority and fairness has rejected it. client-go
// waits exactly as long as Retry-After says. So the lists of one verdict would collide again each time, while the API
// server doubles that wait.
func SpreadThrottledReads(next http.RoundTripper) http.RoundTripper { return spreadingTransport{next} }

type spreadingTransport struct{ next http.RoundTripper }

func (t spreadingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	for attempt := 0; ; attempt++ {
		response, err := t.next.RoundTrip(request)
		if err != nil || request.Method != http.MethodGet || !isThrottled(response) || attempt == throttledAttempts {
			return response, err
		}
		_ = response.Body.Close()
		if !Pause(request.Context(), rand.N(Poll<<attempt)) {
			return nil, request.Context().Err()
		}
	}
}

// isThrottled tells the plain text of priority and fairness from the Status with which a watch cache says that it is not ready.
func isThrottled(response *http.Response) bool {
	return response.StatusCode == http.StatusTooManyRequests && strings.HasPrefix(response.Header.Get("Content-Type"), "text/plain")
}
