package safety

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/stork-lite/stork-lite/internal/cluster"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/internal/watch"
)

const postgresKind = "Cluster"

// postgresSpec has the fields of a CloudNativePG Cluster that decide where its instances run.
type postgresSpec struct {
	Instances   int              `json:"instances"`
	Storage     postgresStorage  `json:"storage"`
	WALStorage  *postgresStorage `json:"walStorage"`
	Tablespaces []struct {
		Name    string          `json:"name"`
		Storage postgresStorage `json:"storage"`
	} `json:"tablespaces"`
	Resources     corev1.ResourceRequirements       `json:"resources"`
	SchedulerName string                            `json:"schedulerName"`
	Spread        []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints"`
	Affinity      struct {
		EnablePodAntiAffinity *bool                `json:"enablePodAntiAffinity"`
		PodAntiAffinityType   string               `json:"podAntiAffinityType"`
		TopologyKey           string               `json:"topologyKey"`
		NodeSelector          map[string]string    `json:"nodeSelector"`
		NodeAffinity          *corev1.NodeAffinity `json:"nodeAffinity"`
		Tolerations           []corev1.Toleration  `json:"tolerations"`
	} `json:"affinity"`
}

type postgresStorage struct {
	Size         *resource.Quantity               `json:"size"`
	StorageClass *string                          `json:"storageClass"`
	Template     corev1.PersistentVolumeClaimSpec `json:"pvcTemplate"`
}

// newClaimTemplate returns a claim whose name is suffix, which follows the name of an instance.
func (s *postgresStorage) newClaimTemplate(suffix string) corev1.PersistentVolumeClaim {
	claim := corev1.PersistentVolumeClaim{Name: suffix, Spec: *s.Template.DeepCopy()}
	claim.Spec.StorageClassName = cmp.Or(s.StorageClass, claim.Spec.StorageClassName)
	if s.Size != nil {
		claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: *s.Size}
	}
	if len(claim.Spec.AccessModes) == 0 {
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	}
	return claim
}

func (p *postgresSpec) newPodTemplate(name string) corev1.PodTemplateSpec {
	podLabels, affinity := map[string]string{"cnpg.io/cluster": name, "cnpg.io/podRole": "instance"}, &corev1.Affinity{NodeAffinity: p.Affinity.NodeAffinity}
	if ptr.Deref(p.Affinity.EnablePodAntiAffinity, true) && p.Affinity.PodAntiAffinityType == "required" {
		term := corev1.PodAffinityTerm{TopologyKey: cmp.Or(p.Affinity.TopologyKey, corev1.LabelHostname), LabelSelector: &metav1.LabelSelector{MatchLabels: podLabels}}
		affinity.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term}}
	}
	return corev1.PodTemplateSpec{Labels: podLabels, Spec: corev1.PodSpec{
		Containers: []corev1.Container{{Name: "postgres", Resources: p.Resources}}, SchedulerName: p.SchedulerName,
		NodeSelector: p.Affinity.NodeSelector, Tolerations: p.Affinity.Tolerations, Affinity: affinity, TopologySpreadConstraints: p.Spread,
	}}
}

// addPostgresCluster resizes the claims of the instances that exist, as the operator does, and adds the others.
func (a *applier) addPostgresCluster(object *unstructured.Unstructured) error {
	var decoded struct {
		Spec postgresSpec `json:"spec"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &decoded); err != nil {
		return fmt.Errorf("the Cluster %s is invalid: %w", object.GetName(), err)
	}
	spec := &decoded.Spec
	spec.Instances = cmp.Or(spec.Instances, 1)
	w := &workload{apiVersion: object.GetAPIVersion(), kind: postgresKind, Key: watch.GetKey(object), template: spec.newPodTemplate(object.GetName())}
	w.claimTemplates = append(w.claimTemplates, spec.Storage.newClaimTemplate(""))
	if spec.WALStorage != nil {
		w.claimTemplates = append(w.claimTemplates, spec.WALStorage.newClaimTemplate("-wal"))
	}
	for _, tablespace := range spec.Tablespaces {
		w.claimTemplates = append(w.claimTemplates, tablespace.Storage.newClaimTemplate("-tbs-"+tablespace.Name))
	}
	instances := slices.DeleteFunc(a.listLivePods(postgresKind, w.Key), func(pod *model.PodInfo) bool { return !cluster.IsPostgresInstance(pod) })
	if excessCount := len(instances) - spec.Instances; excessCount > 0 {
		a.add(newFinding(ScaleDownDeletes, w.Key, "Cluster %s would lose %d of its %d instances, and CloudNativePG deletes their claims.", w.Name, excessCount, len(instances)).
			withFix("Check that the instances which stay are in sync, and waive this reason."))
	}
	for _, pod := range instances[:min(len(instances), spec.Instances)] {
		w.replicas = append(w.replicas, replica{name: pod.Name, live: pod, isKept: pod.NodeName != ""})
		for _, claim := range w.newClaims(pod.Name) {
			if live := a.Claims.Get(claim.Namespace, claim.Name); live != nil {
				a.checkResize(claim, live)
			}
		}
	}
	for serial := 1; len(w.replicas) < min(spec.Instances, maxReplicaCount); serial++ {
		if name := fmt.Sprint(w.Name, "-", serial); a.Cache.GetPod(model.Key{Namespace: w.Namespace, Name: name}) == nil {
			w.replicas = append(w.replicas, replica{name: name})
		}
	}
	a.workloads = append(a.workloads, w)
	return nil
}
