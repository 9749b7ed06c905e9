// Package dump writes the objects that the commands read as one JSON List, without the values that may be secret.
package dump

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stork-lite/stork-lite/internal/inspect/diagnosis"
	"github.com/stork-lite/stork-lite/internal/inspect/load"
	"github.com/stork-lite/stork-lite/internal/inspect/manifest"
	"github.com/stork-lite/stork-lite/internal/watch"
)

// Writer streams one dump. Until it is complete its JSON is invalid, so a truncated dump cannot pass for a smaller cluster.
type Writer struct {
	// snapshot has the kinds and the options of the commands. WriteCluster fills it, to find the log lines that they quote.
	snapshot *load.Snapshot
	redactor

	mu        sync.Mutex
	out       *bufio.Writer
	itemCount int
	err       error
	// classes are written last, when errorWords has the words of all provisioning errors.
	classes    []*storagev1.StorageClass
	errorWords sets.Set[string]
}

// NewWriter returns a Writer for the kinds of snapshot.
func NewWriter(out io.Writer, snapshot *load.Snapshot) *Writer {
	return &Writer{snapshot: snapshot, redactor: newRedactor([]byte(rand.Text()), snapshot.Keys.OptOutKey), out: bufio.NewWriter(out), errorWords: sets.New[string]()}
}

// WriteCluster lists each kind once: in namespace, or everywhere if that is empty. Without pods or claims, the dump stays invalid.
// Without another kind it is valid and the result is an error all the same, unless a namespace's user lacks only a right.
func (w *Writer) WriteCluster(ctx context.Context, clients watch.Clients, namespace string) error {
	store, followed := watch.NewStore(w.snapshot.Log), map[schema.GroupVersionResource]bool{}
	for _, kind := range w.snapshot.ListKinds() {
		if !followed[kind.Resource()] && w.isSupported(kind) {
			store.Follow(kind, sink{w, schema.FromAPIVersionAndKind(kind.APIVersion, kind.Name)})
		}
		followed[kind.Resource()] = true
	}
	store.Connect(clients)
	info := load.DumpInfo{APIVersion: load.DumpAPIVersion, Kind: load.DumpKind, Time: metav1.Now(), OnlyNamespace: namespace, Errors: map[string]string{}}
	err := w.snapshot.ReadListed(ctx, func() load.DumpInfo {
		store.LoadSelected(ctx, namespace, func(watch.Status) bool { return true })
		for _, status := range store.GetStatuses() {
			if status.Err != nil {
				info.Errors[status.Resource] = status.Err.Error()
			} else if status.Listed {
				info.Errors[status.Resource] = ""
			}
		}
		return info
	})
	var unread []string
	for _, status := range store.GetStatuses() {
		switch {
		case status.Err != nil && (status.Resource == "pods" || status.Resource == "persistentvolumeclaims"):
			return fmt.Errorf("reading the cluster: %w", load.AddNamespaceHint(status.Err))
		case status.Err != nil && (namespace == "" || !apierrors.IsForbidden(status.Err)):
			unread = append(unread, status.Resource)
			w.snapshot.Log.Warn(status.Err)
		}
	}
	if err != nil {
		return err
	}
	w.writeLogs(ctx, clients)
	w.writeItem(json.Marshal(info, json.Deterministic(true)))
	if err := w.close(); err != nil || len(unread) == 0 {
		return err
	}
	return fmt.Errorf("the dump was written without %s", strings.Join(unread, ", "))
}

// writeLogs writes the log lines that the diagnoses of the pods and the claims quote. They are redacted already.
func (w *Writer) writeLogs(ctx context.Context, clients watch.Clients) {
	w.snapshot.EnableLogs(ctx, clients)
	c := diagnosis.NewSampled(w.snapshot)
	diagnosePods := func(isFinished bool) {
		for pod := range c.Pods.ListInNamespace("") {
			if diagnosis.CanBeStuck(pod) && (diagnosis.StageOf(pod) == diagnosis.Finished) == isFinished {
				c.DiagnosePod(ctx, pod)
			}
		}
	}
	diagnosePods(false)
	for claim := range c.Claims.ListInNamespace("") {
		c.ListClaimWarnings(ctx, claim)
	}
	for volume := range c.Volumes.ListInNamespace("") {
		if volume.Status.Phase != corev1.VolumeBound {
			c.DiagnoseVolume(volume)
		}
	}
	// Failed pods can be many, and must not use up the limit on logs before the others.
	diagnosePods(true)
	for _, log := range w.snapshot.Logs.ListQuoted() {
		w.writeItem(json.Marshal(log))
	}
}

// WriteFiles copies the objects in paths.
func (w *Writer) WriteFiles(reader manifest.Reader, paths []string) error {
	err := w.snapshot.VisitFiles(reader, paths, func(object watch.Object) error {
		w.writeObject(object)
		return w.err
	})
	if err != nil {
		return err
	}
	return w.close()
}

// isSupported is false for a vendor's custom kind, of which it is unknown which fields are read, and which are secret.
func (w *Writer) isSupported(kind watch.Kind) bool {
	if _, isKnown := w.fieldsByKind[schema.FromAPIVersionAndKind(kind.APIVersion, kind.Name).GroupKind().String()]; !isKnown {
		w.snapshot.Log.Warnf("the dump lacks %s, whose fields it cannot redact", kind.Resource().GroupResource())
		return false
	}
	return true
}

func (w *Writer) writeObject(object watch.Object) {
	if event, isEvent := object.(*corev1.Event); isEvent {
		if load.TrimEvent(event) == nil && event.Reason != load.DiagnosisReason {
			return
		}
		event.APIVersion, event.Kind = "v1", "Event"
	}
	if !w.deferClass(object) {
		w.writeFields(w.redactObject(object))
	}
}

// deferClass keeps object for writeClasses if it is a StorageClass. It also records the words of a provisioning error.
func (w *Writer) deferClass(object watch.Object) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if event, isEvent := object.(*corev1.Event); isEvent && event.Reason == diagnosis.ProvisioningFailedReason {
		w.errorWords.Insert(diagnosis.ListWords(w.hashCredentials(event.Message))...)
	}
	class, isClass := object.(*storagev1.StorageClass)
	if isClass {
		w.classes = append(w.classes, class.DeepCopy())
	}
	return isClass
}

// writeClasses keeps the value of each parameter that an error in the dump repeats, since a diagnosis finds the parameter by it.
func (w *Writer) writeClasses() {
	for _, class := range w.classes {
		fields, err := w.redactObject(class)
		if parameters, hasParameters := fields["parameters"].(jsonObject); hasParameters {
			for key, value := range class.Parameters {
				if diagnosis.IsValueRepeated(key, value, w.errorWords) {
					parameters[key] = value
				}
			}
		}
		w.writeFields(fields, err)
	}
}

// writeFields writes nothing if both arguments are nil.
func (w *Writer) writeFields(fields jsonObject, err error) {
	if fields != nil || err != nil {
		text, marshalErr := json.Marshal(fields, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
		w.writeItem(text, cmp.Or(err, marshalErr))
	}
}

// writeItem keeps the first error for close.
func (w *Writer) writeItem(text []byte, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	separator := ",\n"
	if w.itemCount++; w.itemCount == 1 {
		separator = listStart
	}
	_, writeErr := fmt.Fprintf(w.out, "%s%s", separator, text)
	w.err = cmp.Or(w.err, err, writeErr)
}

const listStart = `{"apiVersion":"v1","kind":"List","items":[` + "\n"

func (w *Writer) close() error {
	w.writeClasses()
	if w.err == nil && w.itemCount == 0 {
		w.err = errors.New("the files hold no object that the commands read")
	}
	if w.err != nil {
		return w.err
	}
	_, err := w.out.WriteString("\n]}\n")
	return cmp.Or(err, w.out.Flush())
}

// sink writes the objects of one kind, and adds them to the snapshot.
type sink struct {
	writer *Writer
	kind   schema.GroupVersionKind
}

func (s sink) Put(object watch.Object) (bool, error) {
	// The items of a list have no type.
	object.GetObjectKind().SetGroupVersionKind(s.kind)
	s.writer.mu.Lock()
	// A command that reads the dump reports an object which cannot be added.
	_ = s.writer.snapshot.Add(object.DeepCopyObject().(watch.Object))
	s.writer.mu.Unlock()
	s.writer.writeObject(object)
	return false, nil
}

func (sink) Delete(watch.Key) error { return nil }
func (sink) Keys() []watch.Key      { return nil }
