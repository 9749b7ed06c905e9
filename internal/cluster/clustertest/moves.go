package clustertest

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stork-lite/stork-lite/integration/build"
)

// Namespace is that of a Database.
const Namespace = "shop"

// Nodes gives n1, n2 and so on, which run build.Driver.
func Nodes(count int) (objects []runtime.Object) {
	for i := 1; i <= count; i++ {
		objects = append(objects, build.Node(fmt.Sprint("n", i)), build.CSINode(fmt.Sprint("n", i), build.Driver))
	}
	return objects
}

// Database is a Ready pod of a StatefulSet, with a volume of its own.
type Database struct {
	Set    *appsv1.StatefulSet
	Pod    *build.PodBuilder
	Claim  *build.ClaimBuilder
	Volume *build.VolumeBuilder
}

// NewDatabase names the pod, its claim and its volume "SET-ORDINAL". The set ends with this pod.
func NewDatabase(set string, ordinal int32, node string, replicas ...string) *Database {
	name := fmt.Sprint(set, "-", ordinal)
	d := &Database{Set: build.StatefulSet(ordinal+1, build.Pod(set)).In(Namespace).StatefulSet, Volume: build.Volume(name).Replicas(replicas...)}
	d.Claim = build.Claim(name).In(Namespace).BoundTo(d.Volume)
	d.Pod = build.Pod(name).In(Namespace).Label(build.AppLabel, set).Claims(name).CPU("1").On(node).Ready().ControlledBy("apps/v1", "StatefulSet", set)
	d.Pod.UID = types.UID(name + "-on-" + node)
	return d
}

// Objects are for Put.
func (d *Database) Objects() []runtime.Object {
	return []runtime.Object{d.Set, d.Volume, d.Claim, d.Pod}
}
