package guard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
)

// recordsOf reads the Secret or ConfigMap of an update, as stored and as written.
func recordsOf(r *webhook.Request) (before, after helm.Stored, err error) {
	before, beforeErr := readRecord(r.Kind.Kind, r.OldObject.Raw)
	after, afterErr := readRecord(r.Kind.Kind, r.Object.Raw)
	if beforeErr != nil || afterErr != nil {
		err = errors.New("cannot read the release record in this review")
	}
	return before, after, err
}

func readRecord(kind string, raw []byte) (helm.Stored, error) {
	if kind == "Secret" {
		return readRecordOf[[]byte](kind, raw)
	}
	return readRecordOf[string](kind, raw)
}

func readRecordOf[Value string | []byte](kind string, raw []byte) (helm.Stored, error) {
	var object struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Data     map[string]Value  `json:"data"`
	}
	err := json.Unmarshal(raw, &object)
	return helm.Stored{Kind: kind, ObjectMeta: object.Metadata, Value: []byte(object.Data[helm.DataKey])}, err
}

// decode reads a record. If only its YAML cannot be read, it returns the record beside the error.
func (g *Guard) decode(ctx context.Context, stored helm.Stored) (record *helm.Record, contents helm.Contents, err error) {
	err = g.limitDecoding(ctx, stored.Namespace, func() error {
		decoded, err := helm.Decode(stored.Value)
		if err != nil {
			return err
		}
		if decoded.Name != stored.Release() {
			return fmt.Errorf("%w: its label names another release", helm.ErrCorrupt)
		}
		record = decoded
		contents, err = record.Contents()
		return err
	})
	return record, contents, err
}

func (g *Guard) readUninstall(ctx context.Context, r *webhook.Request, before, after helm.Stored) *uninstall {
	u := &uninstall{request: r, after: after, subject: holds.Subject{Release: after.StorageID(), User: r.UserInfo.Username, RecordNamespace: after.Namespace}}
	u.Before = before
	u.Record, u.Contents, u.unreadable = g.decode(ctx, after)
	if u.Record == nil {
		return u
	}
	u.subject.Release = u.Record.Owner()
	u.StartsHook = u.Record.StartsHook(helm.PreDelete)
	if before.Status() == helm.Uninstalling && u.Record.Info.Deleted != "" {
		// If an earlier write of this same attempt was stored, it was allowed.
		_ = g.limitDecoding(ctx, before.Namespace, func() error {
			stored, err := helm.Decode(before.Value)
			u.Continues = err == nil && stored.Info.Deleted == u.Record.Info.Deleted
			return nil
		})
	}
	return u
}

// limitDecoding bounds the records in memory, each of which may expand to tens of megabytes. A namespace
// gets one turn at a time, so that a tenant's records cannot keep another's waiting.
func (g *Guard) limitDecoding(ctx context.Context, namespace string, decode func() error) error {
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
