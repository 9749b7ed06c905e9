// Package watch caches the objects of built-in and custom kinds, from the API server or from files,
// and measures how fresh each kind is.
package watch

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/sirupsen/logrus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
)

// Key names an object. The namespace of a cluster-scoped one is empty.
type Key = types.NamespacedName

// Object is an object of any kind.
type Object interface {
	metav1.Object
	runtime.Object
}

// GetKey returns an object's key.
func GetKey(o metav1.Object) Key { return Key{Namespace: o.GetNamespace(), Name: o.GetName()} }

// GetNestedString returns "" for a field that is absent or no string.
func GetNestedString(object *unstructured.Unstructured, path ...string) string {
	text, _, _ := unstructured.NestedString(object.Object, path...)
	return text
}

// Kind says how to list the objects of one kind.
type Kind struct {
	APIVersion, Name, Plural string
	ClusterScoped            bool
	// MetadataOnly requests only the metadata. Objects from files are still whole.
	MetadataOnly bool
	// Optional kinds do not fail Load if they cannot be read, and are empty while the API server does not serve them. Every custom kind is optional.
	Optional bool
	// Custom objects are unstructured. The kind is empty while its CRD is absent.
	Custom bool
	// FieldSelector narrows what the API server sends. It is not applied to files.
	FieldSelector string
}

// IsRequired reports whether Load fails if the kind cannot be read.
func (k Kind) IsRequired() bool { return !k.Optional && !k.Custom }

// Resource returns the name that the API server and RBAC know the kind by.
func (k Kind) Resource() schema.GroupVersionResource {
	return schema.FromAPIVersionAndKind(k.APIVersion, k.Name).GroupVersion().WithResource(k.Plural)
}

// Sink takes the objects of one kind, from one goroutine at a time.
type Sink interface {
	// Put adds or replaces an object, and reports whether the sink kept it.
	Put(Object) (kept bool, err error)
	Delete(Key) error
	Keys() []Key
}

// Store is a table of kinds. Its lock guards the rows of its Tables, and all that is derived from them.
type Store struct {
	sync.RWMutex
	log        logrus.FieldLogger
	reflectors []*Reflector

	changedMu sync.Mutex
	changed   chan struct{}
}

// NewStore returns a store with no kinds. Add some, then fill them with Connect and Run or Load, or by Add.
func NewStore(log logrus.FieldLogger) *Store { return &Store{log: log} }

// Kinds lists what the store follows.
func (s *Store) Kinds() (kinds []Kind) {
	for _, reflector := range s.reflectors {
		kinds = append(kinds, reflector.kind)
	}
	return kinds
}

// Kind returns the built-in kind of this name, for another sink to share. It must be followed already.
func (s *Store) Kind(name string) Kind {
	return s.reflectors[slices.IndexFunc(s.reflectors, func(reflector *Reflector) bool { return reflector.kind.Name == name && !reflector.kind.Custom })].kind
}

// Add passes an object that did not come from the API server to its kind, if that is followed.
func (s *Store) Add(object runtime.Object) error {
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	if err != nil {
		return err
	}
	apiVersion, name := kinds[0].ToAPIVersionAndKind()
	for _, reflector := range s.reflectors {
		if reflector.kind.Name == name && reflector.kind.APIVersion == apiVersion {
			_, putErr := reflector.put(object.(Object))
			err = errors.Join(err, putErr)
		}
	}
	return err
}

// Connect points the store at a cluster. Call it once, before Run or Load.
func (s *Store) Connect(clients Clients) {
	for _, reflector := range s.reflectors {
		reflector.source = clients.newSource(reflector.kind)
	}
}

// Run keeps every kind current until ctx ends.
func (s *Store) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, reflector := range s.reflectors {
		running.Go(func() { reflector.run(ctx) })
	}
	running.Wait()
}

// Load lists every kind once, for a command that needs no watches. It names only the first required
// kind that failed, since all usually fail for the same cause.
func (s *Store) Load(ctx context.Context) error {
	s.LoadSelected(ctx, metav1.NamespaceAll, func(Status) bool { return true })
	for _, reflector := range s.reflectors {
		if err := reflector.Failure(); err != nil && reflector.kind.IsRequired() {
			return err
		}
	}
	return nil
}

// LoadSelected lists the kinds that isSelected accepts, and leaves the results to GetStatuses. With a namespace, it skips cluster-scoped kinds.
func (s *Store) LoadSelected(ctx context.Context, namespace string, isSelected func(Status) bool) {
	var loading sync.WaitGroup
	for _, reflector := range s.reflectors {
		if (namespace == "" || !reflector.kind.ClusterScoped) && isSelected(reflector.getStatus()) {
			loading.Go(func() { reflector.recordResult(reflector.list(ctx, namespace)) })
		}
	}
	loading.Wait()
}

// SetFileResult declares that the files hold every object of resource in namespace or, with err, that it could not be listed.
func (s *Store) SetFileResult(resource, namespace string, err error) {
	for _, reflector := range s.reflectors {
		if reflector.resource == resource {
			reflector.updateState(func(state *syncState) { state.listed, state.namespace, state.err = err == nil, namespace, err })
		}
	}
}

// Changed returns a channel that is closed at the next change.
func (s *Store) Changed() <-chan struct{} {
	s.changedMu.Lock()
	defer s.changedMu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

// NotifyChanged reports a change. It allocates nothing.
func (s *Store) NotifyChanged() {
	s.changedMu.Lock()
	defer s.changedMu.Unlock()
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}
