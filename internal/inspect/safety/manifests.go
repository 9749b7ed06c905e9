package safety

import (
	"cmp"
	"errors"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stork-lite/stork-lite/internal/cluster"
	"github.com/stork-lite/stork-lite/internal/inspect/manifest"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/internal/watch"
)

// Manifests are the objects that CheckApply is asked about.
type Manifests struct {
	// objects are in the order of the files. Of two with the same name, the later one counts.
	objects      []watch.Object
	skippedKinds sets.Set[string]
}

// ReadManifests reads paths with reader, whose Kinds, Visit and Skip it sets.
func ReadManifests(reader manifest.Reader, paths []string) (*Manifests, error) {
	type identity struct {
		kind string
		model.Key
	}
	m, indexes := &Manifests{skippedKinds: sets.Set[string]{}}, map[identity]int{}
	reader.Kinds = []watch.Kind{
		{APIVersion: "apps/v1", Name: model.Deployment}, {APIVersion: "apps/v1", Name: model.StatefulSet},
		{APIVersion: "batch/v1", Name: model.Job}, {APIVersion: "batch/v1", Name: cronJobKind}, cluster.NewPostgresKind(),
		{APIVersion: "v1", Name: "PersistentVolumeClaim"}, {APIVersion: "v1", Name: "PersistentVolume", ClusterScoped: true},
		{APIVersion: "storage.k8s.io/v1", Name: "StorageClass", ClusterScoped: true},
	}
	reader.Skip = func(kind string) { m.skippedKinds.Insert(kind) }
	reader.Visit = func(object watch.Object) error {
		object.SetName(cmp.Or(object.GetName(), object.GetGenerateName()+"new"))
		// The output of kubectl get is a manifest too, and the API server ignores these fields in it.
		object.SetUID("")
		if claim, isClaim := object.(*corev1.PersistentVolumeClaim); isClaim {
			claim.Status.Reset()
		}
		id := identity{object.GetObjectKind().GroupVersionKind().Kind, watch.GetKey(object)}
		if index, found := indexes[id]; found {
			m.objects[index] = object
		} else {
			indexes[id], m.objects = len(m.objects), append(m.objects, object)
		}
		return nil
	}
	for _, path := range paths {
		if err := reader.ReadPath(path); err != nil {
			return nil, err
		}
	}
	// In a pipeline, empty input usually means that the command before this one has failed.
	if len(m.objects)+len(m.skippedKinds) == 0 {
		return nil, errors.New("the files to apply hold no object")
	}
	return m, nil
}

// isTemplateChanged reports whether applying desired over live starts a rollout. It errs on the side of true.
func isTemplateChanged(desired, live *corev1.PodTemplateSpec) bool {
	desiredFields, desiredErr := runtime.DefaultUnstructuredConverter.ToUnstructured(desired)
	liveFields, liveErr := runtime.DefaultUnstructuredConverter.ToUnstructured(live)
	utilruntime.Must(errors.Join(desiredErr, liveErr)) // Both are of a built-in type.
	return !isEqualAfterDefaults(desiredFields, liveFields)
}

// isEqualAfterDefaults compares two JSON values, ignoring the fields of live that the API server or kubectl has set by itself.
func isEqualAfterDefaults(desired, live any) bool {
	switch liveValue := live.(type) {
	case []any:
		desiredItems, _ := desired.([]any)
		return slices.EqualFunc(desiredItems, liveValue, isEqualAfterDefaults)
	case map[string]any:
		desiredFields, _ := desired.(map[string]any)
		for _, name := range slices.Concat(slices.Collect(maps.Keys(desiredFields)), slices.Collect(maps.Keys(liveValue))) {
			if (desiredFields[name] != nil || !isDefaultedField(name)) && !isEqualAfterDefaults(desiredFields[name], liveValue[name]) {
				return false
			}
		}
		return true
	}
	return reflect.DeepEqual(desired, live)
}

func isDefaultedField(name string) bool {
	return slices.Contains([]string{
		"apiVersion", "defaultMode", "divisor", "dnsPolicy", "expirationSeconds", "failureThreshold", "imagePullPolicy", "path", "periodSeconds", "protocol",
		"restartPolicy", "schedulerName", "scheme", "service", "serviceAccount", "successThreshold", "terminationGracePeriodSeconds", "terminationMessagePath",
		"terminationMessagePolicy", "timeoutSeconds", "type", "volumeMode", "kubectl.kubernetes.io/restartedAt",
	}, name)
}
