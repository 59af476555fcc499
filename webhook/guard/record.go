package guard

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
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

// readWrite decodes the record that a call writes, and fills in what every write has. If only the record's YAML cannot be
// read, it returns the record beside the error.
func (g *Guard) readWrite(ctx context.Context, c *call, stored helm.Stored) (record *helm.Record, contents helm.Contents, err error) {
	c.Object = owner.NodeOf(stored.Ref().GroupKind, &stored.ObjectMeta)
	c.Release = stored.StorageID()
	err = g.decoding.do(ctx, stored.Namespace, func() error {
		decoded, err := helm.Decode(stored.Value)
		if err != nil {
			return err
		}
		if decoded.Name != stored.Release() {
			return fmt.Errorf("%w: its label names another release", helm.ErrCorrupt)
		}
		record, c.Release = decoded, decoded.Owner()
		contents, err = record.Contents()
		return err
	})
	c.Unreadable = err != nil
	return record, contents, err
}

// hooksAmong names those hooks of a record that an operation runs.
func hooksAmong(contents helm.Contents, isRun func(helm.Hook) bool) []model.ObjectRef {
	var refs []model.ObjectRef
	for _, hook := range contents.Hooks {
		if hook.Generated {
			hook.Name += removal.Generated
		}
		if isRun(hook) {
			refs = append(refs, hook.ObjectRef)
		}
	}
	return refs
}
