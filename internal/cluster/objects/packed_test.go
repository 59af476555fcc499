package objects

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
)

func TestAShelfGivesEveryObjectBack(t *testing.T) {
	manifest := func(i int, managed string) string {
		return fmt.Sprintf(`{"kind":"Widget","metadata":{%s"name":"w%d"},"items":[9007199254740993],"text":%q}`, managed, i, strings.Repeat("x", i*i))
	}
	var shelf Shelf
	var all []*Shelved
	for i := range 400 {
		p, err := Parse([]byte(manifest(i, `"managedFields":[{}],`)))
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, shelf.Add(p))
	}
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(len(all)) {
		if got := string(all[i].Open().JSON()); got != manifest(i, "") || all[i].GetName() != fmt.Sprintf("w%d", i) {
			t.Fatalf("object %d is %.100s", i, got)
		}
	}
	object, err := all[0].Open().Unpack()
	if err != nil || !reflect.DeepEqual(object.Object["items"], []any{int64(9007199254740993)}) {
		t.Errorf("got %v, %v", object, err)
	}
}

func TestOnlyAWholeListIsAPage(t *testing.T) {
	const whole = `{"items":[{"metadata":{"name":"a"}}],"metadata":{"continue":"next"}}`
	if p, err := parsePage([]byte(whole)); err != nil || len(p.Items) != 1 || p.Continue != "next" {
		t.Errorf("got %+v, %v", p, err)
	}
	for _, body := range []string{"", "<html>", "{}", `{"kind":"Status"}`, whole[:len(whole)-1], `{"items":[{"metadata":{"name":1}}]}`} {
		if _, err := parsePage([]byte(body)); err == nil {
			t.Errorf("%q was taken for a list", body)
		}
	}
}
