package certs

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// SecretName holds the state that the replicas share.
const SecretName = names.Product + "-tls"

const (
	format      = "1"
	caKey       = "ca.crt"
	nextPrefix  = "next-"
	previousKey = "previous-ca.crt"
)

// state is the Secret's content. A rotation adds next, then serves it, then drops the previous CA.
type state struct {
	serving, next pair
	previousCA    []byte
	// rotate is a user's request for a new pair.
	rotate bool
}

func pairIn(data map[string][]byte, prefix string) pair {
	return pair{cert: data[prefix+corev1.TLSCertKey], key: data[prefix+corev1.TLSPrivateKeyKey], ca: data[prefix+caKey]}
}

func readState(secret *corev1.Secret) (state, error) {
	if found := secret.Annotations[names.Format]; found != format && len(secret.Data) > 0 {
		return state{}, fmt.Errorf("secret %s has format %q, which this release does not know", secret.Name, found)
	}
	return state{
		serving: pairIn(secret.Data, ""), next: pairIn(secret.Data, nextPrefix),
		previousCA: secret.Data[previousKey], rotate: secret.Annotations[names.Rotate] == "true",
	}, nil
}

func (s state) writeTo(secret *corev1.Secret) {
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, names.Format, format)
	delete(secret.Annotations, names.Rotate)
	if s.rotate {
		secret.Annotations[names.Rotate] = "true"
	}
	secret.Data = map[string][]byte{previousKey: s.previousCA}
	for prefix, p := range map[string]pair{"": s.serving, nextPrefix: s.next} {
		secret.Data[prefix+corev1.TLSCertKey] = p.cert
		secret.Data[prefix+corev1.TLSPrivateKeyKey] = p.key
		secret.Data[prefix+caKey] = p.ca
	}
	maps.DeleteFunc(secret.Data, func(_ string, value []byte) bool { return len(value) == 0 })
}

// bundle is every CA that a caller may meet. It is sorted, so that serving the next pair does not
// change it: each change ends all watches of the adopted CRDs.
func (s state) bundle() []byte {
	var blocks [][]byte
	for _, ca := range [][]byte{s.previousCA, s.serving.ca, s.next.ca} {
		for block, rest := pem.Decode(ca); block != nil; block, rest = pem.Decode(rest) {
			blocks = append(blocks, pem.EncodeToMemory(block))
		}
	}
	slices.SortFunc(blocks, bytes.Compare)
	return slices.Concat(slices.CompactFunc(blocks, bytes.Equal)...)
}
