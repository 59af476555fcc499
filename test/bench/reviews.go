package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

const policyGroup = "policy.sigstore.dev"

// policy is a ClusterImagePolicy of about size bytes, made of many small fields as real ones are.
func policy(group string, number, size int) map[string]any {
	var images, authorities []any
	object := map[string]any{
		"apiVersion": group + "/v1alpha1", "kind": "ClusterImagePolicy",
		"metadata": map[string]any{
			"name": fmt.Sprintf("policy-%d", number), "uid": fmt.Sprintf("6f1c2a9e-0b7d-4c53-9a44-%012d", number),
			"creationTimestamp": "2026-01-01T00:00:00Z", "labels": map[string]any{"team": "payments"},
		},
	}
	for i := 0; len(encode(object)) < size; i++ {
		images = append(images, map[string]any{"glob": fmt.Sprintf("registry.example/team-%d/**", i)})
		authorities = append(authorities, map[string]any{
			"name": fmt.Sprintf("authority-%d", i), "ctlog": map[string]any{"url": "https://rekor.example"},
			"keyless": map[string]any{"url": "https://fulcio.example", "identities": []any{
				map[string]any{"issuer": "https://issuer.example", "subject": fmt.Sprintf("builder-%d@example.com", i)},
			}},
		})
		object["spec"] = map[string]any{"images": images, "authorities": authorities, "mode": "enforce"}
	}
	return object
}

// renamedCRD is ClusterImagePolicy with a full schema, whose second version renames a field.
func renamedCRD(group string) string {
	version := func(name, imageField string) string {
		const text = "{type: string}"
		return fmt.Sprintf(`{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {
  mode: %[4]s, images: {type: array, items: {type: object, properties: {%[3]s: %[4]s}}},
  authorities: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name], items: {type: object, required: [name], properties: {
    name: %[4]s, ctlog: {type: object, properties: {url: %[4]s}}, keyless: {type: object, properties: {url: %[4]s,
      identities: {type: array, items: {type: object, properties: {issuer: %[4]s, subject: %[4]s}}}}}}}}}}}}}}`, name, name == "v1alpha1", imageField, text)
	}
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: clusterimagepolicies.%[1]s},
 spec: {group: %[1]s, scope: Cluster, names: {kind: ClusterImagePolicy, plural: clusterimagepolicies}, versions: [%s, %s]}}`,
		group, version("v1alpha1", "glob"), version("v1beta1", "pattern"))
}

func encode(value any) []byte {
	raw, _ := json.Marshal(value)
	return raw
}

func review(group string, count, size int) []byte {
	objects := bytes.Repeat(append(encode(policy(group, 0, size)), ','), count)
	return fmt.Appendf(nil, `{"kind":"ConversionReview","apiVersion":"apiextensions.k8s.io/v1","request":{"uid":"u","desiredAPIVersion":"%s/v1beta1","objects":[%s]}}`,
		group, objects[:len(objects)-1])
}

// endpoint is a webhook, called as the API server calls it: HTTP/1.1 over TLS, kept alive.
type endpoint struct {
	t      harness.T
	url    string
	client *http.Client
}

func newEndpoint(t harness.T, port int, path, host string, ca []byte) endpoint {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: host}, ExpectContinueTimeout: time.Minute}
	return endpoint{t: t, url: "https://" + harness.Loopback(port) + path, client: &http.Client{Transport: transport}}
}

func (e endpoint) post(body []byte, answer io.Writer, headers ...string) (status int) {
	request, err := http.NewRequest(http.MethodPost, e.url, bytes.NewReader(body))
	harness.Check(e.t, err)
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := e.client.Do(request)
	harness.Check(e.t, err)
	_, err = io.Copy(answer, response.Body)
	harness.Check(e.t, errors.Join(err, response.Body.Close()))
	return response.StatusCode
}

// timing first checks that the answer has want in it count times, so that no failure is timed.
func (e endpoint) timing(body []byte, want string, count int) func() time.Duration {
	var answer bytes.Buffer
	e.post(body, &answer)
	harness.Check(e.t, harness.Unless(bytes.Count(answer.Bytes(), []byte(want)) == count, "%s answered %.300s", e.url, answer.Bytes()))
	return func() time.Duration { return timed(func() { e.post(body, io.Discard) }) }
}

const echoSection = "echo"

// serveEcho is the floor: a server that only sends the request back. Its arguments are its address,
// certificate and key.
func serveEcho(t harness.T) {
	harness.Check(t, http.ListenAndServeTLS(os.Args[1], os.Args[2], os.Args[3], http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		buffer := echoBuffers.Get().(*bytes.Buffer)
		defer echoBuffers.Put(buffer)
		buffer.Reset()
		_, _ = buffer.ReadFrom(r.Body)
		w.Header().Set("Content-Length", strconv.Itoa(buffer.Len()))
		_, _ = w.Write(buffer.Bytes())
	})))
}

var echoBuffers = sync.Pool{New: func() any { return &bytes.Buffer{} }}
