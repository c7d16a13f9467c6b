package cut

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/lockstep-streams/lockstep/internal/scratch"
	"github.com/lockstep-streams/lockstep/state"
)

const firstLine = magic + version + "\n"

func fixture(t testing.TB) []byte {
	savepoint, err := os.ReadFile("../../processor/processortest/testdata/savepoint-v1")
	must(t, err)
	return savepoint
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSpace(t testing.TB) *scratch.Space {
	space, err := scratch.InMemory()
	must(t, err)
	t.Cleanup(func() { must(t, space.Close()) })
	return space
}

// resave loads a savepoint, and saves what it has loaded.
func resave(space *scratch.Space, savepoint []byte) ([]byte, error) {
	loaded, _, err := Load(bytes.NewReader(savepoint), space)
	if err != nil {
		return nil, err
	}
	var again bytes.Buffer
	_, err = loaded.Save(&again)
	return again.Bytes(), err
}

// itemsOf returns a savepoint's items without the last, which is the checksum.
func itemsOf(t testing.TB, savepoint []byte) []byte {
	unpacked, err := zstd.NewReader(bytes.NewReader(savepoint[len(firstLine):]))
	must(t, err)
	defer unpacked.Close()
	items, err := io.ReadAll(unpacked)
	must(t, err)
	return items[:len(items)-len(appendItem(nil, itemEnd, nil, make([]byte, sha256.Size)))]
}

func pack(items []byte, sum [sha256.Size]byte) []byte {
	return zstd.EncodeTo([]byte(firstLine), appendItem(slices.Clip(items), itemEnd, nil, sum[:]))
}

func TestNoChangedOrMissingByteChangesWhatIsLoaded(t *testing.T) {
	whole, space := fixture(t), newSpace(t)
	want, err := resave(space, whole)
	must(t, err)
	for at := 0; at < len(whole); at += 1 + at/50 {
		flipped := slices.Clone(whole)
		flipped[at] ^= 1 << (at % 8)
		// A few bits of the compression's header mean nothing to its reader.
		if got, err := resave(space, flipped); err == nil && !bytes.Equal(got, want) {
			t.Errorf("with byte %d changed, something else was loaded", at)
		}
		if _, err := resave(space, whole[:at]); err == nil {
			t.Errorf("the first %d bytes were loaded", at)
		}
	}
}

func TestEachRefusalNamesItsCause(t *testing.T) {
	whole := fixture(t)
	items := itemsOf(t, whole)
	changed := bytes.Replace(items, []byte("handed over"), []byte("handed back"), 1)
	for want, savepoint := range map[string][]byte{
		"empty":                        nil,
		"not a savepoint":              bytes.Repeat([]byte("x"), 1<<20),
		"copied as text":               bytes.ReplaceAll(whole, []byte("\n"), []byte("\r\n")),
		"cut short":                    whole[:len(whole)/2],
		"checksum does not match":      pack(changed, sha256.Sum256(items)),
		"does not end where it should": slices.Concat(whole, whole[len(firstLine):]),
		"out of place":                 pack(appendItem(nil, itemEntry, nil, nil), [sha256.Size]byte{}),
		"an item of 34359738367 bytes": pack([]byte{byte(itemJob), 0xff, 0xff, 0xff, 0xff, 0x7f}, [sha256.Size]byte{}),
	} {
		if _, err := resave(newSpace(t), savepoint); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want %q", err, want)
		}
	}
	if _, err := resave(newSpace(t), []byte(magic+"2\n")); !errors.Is(err, state.ErrFormat) {
		t.Errorf("a later version gave %v", err)
	}
}

// The items are given a right checksum, so that what reads them is reached.
func FuzzWhatLoadsIsSavedAlike(f *testing.F) {
	f.Add(itemsOf(f, fixture(f)))
	f.Fuzz(func(t *testing.T, items []byte) {
		space := newSpace(t)
		once, err := resave(space, pack(items, sha256.Sum256(items)))
		if err != nil {
			return
		}
		if twice, err := resave(space, once); err != nil || !bytes.Equal(once, twice) {
			t.Errorf("what was saved is loaded as something else (%v)", err)
		}
	})
}
