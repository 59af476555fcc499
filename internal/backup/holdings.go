package backup

import (
	"bufio"
	"context"
	"encoding/json/v2"
	"io"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// holdings are the objects that a snapshot has, each with the last part that has it.
type holdings map[types.UID]holder

type holder struct {
	// newest is a resourceVersion that no object in the part's series is above.
	newest       string
	isPrecaution bool
}

// has reports whether an object need not be saved again. A precaution makes room for other precautions, so no erasure
// rests on one.
func (h holdings) has(object metav1.Object, need model.Need) bool {
	held, found := h[object.GetUID()]
	return found && !isNewer(object.GetResourceVersion(), held.newest) && (!held.isPrecaution || need <= model.Precaution)
}

// lacking returns the last of each object's writes, unless the snapshot has that.
func (h holdings) lacking(writes []*objects.Packed) []*objects.Packed {
	var lacking []*objects.Packed
	seen := sets.New[types.UID]()
	for _, object := range slices.Backward(writes) {
		if !seen.Has(object.UID) && !h.has(object, model.SavedIfItFits) {
			lacking = append(lacking, object)
		}
		seen.Insert(object.UID)
	}
	return lacking
}

// note records that the snapshot has some erased objects.
func (h holdings) note(saved []*objects.Packed) {
	for _, object := range saved {
		h[object.UID] = holder{newest: object.ResourceVersion}
	}
}

// holdings reads which objects of a CRD a snapshot has. Those of a part that cannot be read are saved again.
func (s Store) holdings(ctx context.Context, entry Entry, crd types.UID) holdings {
	held := holdings{}
	for _, p := range entry.wholeParts() {
		end := entry.end(p.Series)
		if end.CRD != crd {
			continue
		}
		_ = s.read(ctx, p, func(plain io.Reader) error {
			documents := yaml.NewYAMLReader(bufio.NewReader(plain))
			for document, err := documents.Read(); err == nil; document, err = documents.Read() {
				var object struct {
					Metadata struct {
						UID types.UID `json:"uid"`
					} `json:"metadata"`
				}
				if json.Unmarshal(document, &object) == nil {
					held[object.Metadata.UID] = holder{newest: end.Newest, isPrecaution: p.Precaution}
				}
			}
			return nil
		})
	}
	return held
}
