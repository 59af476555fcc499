package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backup"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// errListed ends a restore that only listed the snapshots.
var errListed = errors.New("listed the snapshots")

func (s *session) snapshots() backup.Store {
	return backup.Store{Clients: s.clients, Namespace: s.serverNamespace}
}

func (s *session) snapshotNames(ctx context.Context) ([]string, error) {
	entries, err := s.snapshots().Entries(ctx)
	var found []string
	for _, entry := range entries {
		found = append(found, entry.Name)
	}
	return found, err
}

func (s *session) listSnapshots(ctx context.Context) error {
	entries, err := s.snapshots().Entries(ctx)
	if err != nil {
		return err
	}
	err = s.emit(map[string][]backup.Entry{"snapshots": entries}, func() {
		if len(entries) == 0 {
			s.say("There are no snapshots in namespace %s. For a backup file, use -f.", s.serverNamespace)
		}
		for _, entry := range entries {
			s.showSnapshot(entry)
		}
	})
	return cmp.Or(err, errListed)
}

func (s *session) showSnapshot(entry backup.Entry) {
	when := fmt.Sprintf("%s, %s ago", entry.Created.Local().Format("2006-01-02 15:04"), duration.HumanDuration(time.Since(entry.Created)))
	s.wrap(bold, entry.Name+"  ", "  ", when)
	if entry.Reason != "" {
		s.wrap("", "  ", "  ", "Before "+entry.User+" went on to "+entry.Reason)
	}
	s.wrap("", "  ", "  ", text.Count(entry.Objects, "object")+" of "+text.Few(entry.CRDs))
	if entry.Precaution {
		s.wrap("", "  ", "  ", "It is a precaution: these were expected to stay, or to be made again by a controller.")
	}
	if entry.Incomplete {
		s.wrap(yellow, "  ! ", "    ", "It is incomplete: still being written, or cut off.")
	}
}
