package webhook

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/verdict"
)

// recordsOf reads the Secret or ConfigMap of an update, as stored and as written.
func recordsOf(r *request) (before, after release.Stored, err error) {
	read := readRecord[string]
	if r.Kind.Kind == "Secret" {
		read = readRecord[[]byte]
	}
	before, beforeErr := read(r.Kind.Kind, r.OldObject.Raw)
	after, afterErr := read(r.Kind.Kind, r.Object.Raw)
	if beforeErr != nil || afterErr != nil {
		err = errors.New("cannot read the release record in this review")
	}
	return before, after, err
}

func readRecord[Value string | []byte](kind string, raw []byte) (release.Stored, error) {
	var object struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Data     map[string]Value  `json:"data"`
	}
	err := json.Unmarshal(raw, &object)
	return release.Stored{Kind: kind, ObjectMeta: object.Metadata, Value: []byte(object.Data[release.DataKey])}, err
}

// decode reads the attempt from an update of a record, all but its YAML.
func (g *Guard) decode(ctx context.Context, before, after release.Stored) (*verdict.Attempt, error) {
	attempt := &verdict.Attempt{Before: before}
	err := g.withRoom(ctx, after.Namespace, func() (err error) {
		if attempt.Record, err = release.Decode(after.Value); err != nil {
			return err
		}
		if attempt.Record.Name != after.Release() {
			return fmt.Errorf("%w: its label names another release", release.ErrCorrupt)
		}
		attempt.StartsHook = attempt.Record.StartsPreDeleteHook()
		if before.Status() == release.Uninstalling {
			// An earlier write of this same attempt was stored, so it was allowed.
			stored, err := release.Decode(before.Value)
			attempt.Continues = err == nil && stored.Info.Deleted != "" && stored.Info.Deleted == attempt.Record.Info.Deleted
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return attempt, nil
}

// withRoom bounds the records in memory, each of which may expand to tens of megabytes. A namespace
// gets one turn at a time, so that a tenant's records cannot keep another's waiting.
func (g *Guard) withRoom(ctx context.Context, namespace string, decode func() error) error {
	errBusy := errors.New("too many release records are being read at once")
	if wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(context.Context) (bool, error) {
		_, taken := g.decodingIn.LoadOrStore(namespace, true)
		return !taken, nil
	}) != nil {
		return errBusy
	}
	defer g.decodingIn.Delete(namespace)
	select {
	case g.decoding <- struct{}{}:
		defer func() { <-g.decoding }()
		return decode()
	case <-ctx.Done():
		return errBusy
	}
}
