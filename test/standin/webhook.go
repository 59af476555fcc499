// Package standin plays the operators of the fixture charts: it really converts and really finalizes.
package standin

import (
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/cert"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// Webhook is a TLS server on loopback, with a certificate for a Service.
type Webhook struct {
	Port     int32
	CABundle []byte
	server   *http.Server
}

// Serve starts a webhook for a Service, until it is closed or the test ends.
func Serve(t harness.T, namespace, service string, handler http.Handler) *Webhook {
	t.Helper()
	certificate, key, err := cert.GenerateSelfSignedCertKey(service+"."+namespace+".svc", nil, nil)
	harness.Check(t, err)
	pair, err := tls.X509KeyPair(certificate, key)
	harness.Check(t, err)
	listener, err := tls.Listen("tcp", harness.Loopback(0), &tls.Config{Certificates: []tls.Certificate{pair}})
	harness.Check(t, err)
	w := &Webhook{
		Port: int32(listener.Addr().(*net.TCPAddr).Port), CABundle: certificate,
		server: &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)},
	}
	go func() { _ = w.server.Serve(listener) }()
	t.Cleanup(w.Close)
	return w
}

// Close also cuts the API server's open connections, as the end of a pod does.
func (w *Webhook) Close() { _ = w.server.Close() }

// Relabel converts between versions of equal meaning, by decoding each object and encoding it again.
func Relabel(w http.ResponseWriter, r *http.Request) {
	var review apiextensionsv1.ConversionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "not a ConversionReview", http.StatusBadRequest)
		return
	}
	review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID}
	review.Response.Result.Status = "Success"
	for _, raw := range review.Request.Objects {
		object := &unstructured.Unstructured{}
		if err := object.UnmarshalJSON(raw.Raw); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		object.SetAPIVersion(review.Request.DesiredAPIVersion)
		if object.Object["metadata"] == nil {
			object.Object["metadata"] = map[string]any{}
		}
		raw.Raw = nil
		raw.Object = object
		review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, raw)
	}
	review.Request = nil
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review)
}
