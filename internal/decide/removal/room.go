package removal

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// All entries share one ConfigMap of 1 MiB, and any tenant can cause some. So each namespace has a share of the room.
const (
	// MaxHoldsPerNamespace is high because Flux keeps the records of many releases in one namespace.
	MaxHoldsPerNamespace = 100
	maxHolds             = 300

	// maxNameBytes keeps a hold's expression below the API server's limit of 100,000 characters.
	maxNameBytes             = 64 << 10
	maxNameBytesPerNamespace = 128 << 10
	maxNameBytesInAll        = 384 << 10
	// maxUnlisted is how many hooks and resources a hold keeps when there is no room for its objects.
	maxUnlisted = 24

	// maxPassUIDs keeps all passes below 200 kB. The other fields of a pass weigh about as much as passOverhead UIDs.
	maxPassUIDs  = 4000
	passOverhead = 10
)

// nameBytes is about what some names take up in JSON, or in CEL.
func nameBytes(lists ...[]string) int {
	const quotesAndComma = 3
	total := 0
	for _, name := range slices.Concat(lists...) {
		total += len(fmt.Sprintf("%+q", name)) + quotesAndComma
	}
	return total
}

func (h Hold) nameBytes() int {
	return nameBytes(h.Objects, h.Hooks, h.Judged, h.Deleted, h.Created, h.Releases)
}

// fit returns a hold as it fits beside the others. That of an uninstall goes by Helm's marks if its names do not fit.
func (e Entries) fit(key string, hold Hold) (Hold, error) {
	inNamespace, inAll := 1, 1
	namespaceBytes, allBytes := hold.nameBytes(), hold.nameBytes()
	for otherKey, other := range e.Holds {
		if otherKey == key {
			continue
		}
		size := other.nameBytes()
		inAll++
		allBytes += size
		if other.Payer == hold.Payer {
			inNamespace++
			namespaceBytes += size
		}
	}
	switch {
	case inNamespace > MaxHoldsPerNamespace:
		return hold, fmt.Errorf("over %d removals in namespace %s are on hold", MaxHoldsPerNamespace, cmp.Or(hold.Payer, "none"))
	case inAll > maxHolds:
		return hold, fmt.Errorf("over %d removals are on hold", maxHolds)
	case hold.nameBytes() <= maxNameBytes && namespaceBytes <= maxNameBytesPerNamespace && allBytes <= maxNameBytesInAll:
		return hold, nil
	case hold.HasCause():
		return hold, errors.New("the holds have no room for more objects")
	}
	return hold.unlisted(), nil
}

// unlisted is the hold of an uninstall without its list of objects.
func (h Hold) unlisted() Hold {
	h.Objects = nil
	h.ByMarks = true
	h.AnyHook = h.AnyHook || len(h.Hooks) > maxUnlisted
	h.Hooks = firstFew(h.Hooks)
	h.Deleted = firstFew(h.Deleted)
	h.Created = firstFew(h.Created)
	return h
}

// firstFew bounds both the count and the bytes, since a forged record can have very long names.
func firstFew(names []string) []string {
	const typicalName = 64
	few := names[:min(len(names), maxUnlisted)]
	for nameBytes(few) > maxUnlisted*typicalName {
		few = few[:len(few)-1]
	}
	return few
}

// evictPasses makes room: the namespace with the most loses its oldest pass. What that removal still has to delete is
// then judged by itself.
func (e Entries) evictPasses() {
	for {
		sizes := map[string]int{}
		total := 0
		for _, pass := range e.Passes {
			size := len(pass.UIDs) + len(pass.Kept) + 2*len(pass.Owners) + passOverhead
			sizes[pass.Payer] += size
			total += size
		}
		if total <= maxPassUIDs {
			return
		}
		delete(e.Passes, slices.MinFunc(sortedKeys(e.Passes), func(a, b string) int {
			first, second := e.Passes[a], e.Passes[b]
			return cmp.Or(cmp.Compare(sizes[second.Payer], sizes[first.Payer]), first.Until.Compare(second.Until))
		}))
	}
}
