package cli

import (
	"fmt"
	"strings"
	"testing"
)

// secretObjects has the word hunter2 in each field that may hold a secret.
const secretObjects = `
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata:
    name: db
    labels: {env: production}
    annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2, cnpg.io/podSpec: hunter2, stork-lite.io/move: "true"}
    managedFields: [{manager: hunter2}]
  spec: &spec
    containers:
    - &container
      name: db
      image: postgres
      command: [hunter2]
      args: [--password, hunter2]
      env: [{name: A, value: hunter2}, {name: B, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1m}}}]
      livenessProbe: {httpGet: {port: 80, path: /hunter2, httpHeaders: [{name: Authorization, value: hunter2}]}}
      readinessProbe: {exec: {command: [hunter2]}}
      startupProbe: {grpc: {port: 80, service: hunter2}}
      lifecycle: {postStart: {exec: {command: [hunter2]}}}
    initContainers: [*container]
    ephemeralContainers: [*container]
    volumes:
    - {name: a, csi: {driver: a, volumeAttributes: {key: hunter2}}}
    - {name: b, flexVolume: {driver: a, options: {key: hunter2}}}
    - {name: c, gitRepo: {repository: hunter2}}
    - {name: d, ephemeral: {volumeClaimTemplate: {metadata: {annotations: {key: hunter2}}, spec: {}}}}
  status:
    containerStatuses: [{name: db, state: {terminated: {exitCode: 0, message: hunter2}}, lastState: {terminated: {exitCode: 1, message: "postgres://me:hunter2@db\ndb_password: hunter2"}}}]
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: stork-lite, labels: {app.kubernetes.io/name: stork-lite}}
  spec: {template: {spec: {containers: [{name: a, args: [serve, --driver, http, --http-token=hunter2, --driver-token, hunter2]}]}}}
- {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: a}, spec: {template: {metadata: {annotations: {key: hunter2}}, spec: *spec}}}
- {apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {template: {spec: *spec}}}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: a, parameters: {restuserkey: hunter2}, mountOptions: [pw=hunter2]}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: a, annotations: {volume.beta.kubernetes.io/mount-options: hunter2}}
  spec: &volume {mountOptions: ['pw="hunter2"'], csi: {driver: a, volumeHandle: a, volumeAttributes: {key: hunter2, source: "s3://me:hunter2@bucket"}}}
- {apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {name: a}, spec: {source: {inlineVolumeSpec: *volume}}, status: {attachmentMetadata: {key: hunter2}}}
- {apiVersion: v1, kind: Event, metadata: {name: a}, type: Warning, reason: FailedMount, message: 'mount -o user=me,password=hunter2 and Token="a hunter2"'}
- {apiVersion: v1, kind: Node, metadata: {name: n1, annotations: {key: hunter2}}}
- {apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: hunter2}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {key: hunter2}}
- {apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: a}, spec: {config: [{opaque: {driver: a, parameters: {key: hunter2}}}]}}
- {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: a}, webhooks: [{name: a, clientConfig: {url: "https://a/hunter2"}}]}
- {apiVersion: kubevirt.io/v1, kind: VirtualMachineInstance, metadata: {name: a}, spec: {volumes: [{cloudInitNoCloud: {userData: hunter2}}]}}
- {apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {name: a}, spec: {bootstrap: {initdb: {postInitSQL: [hunter2]}}}}
- {apiVersion: longhorn.io/v1beta2, kind: Setting, metadata: {name: backup-target}, value: hunter2}
`

func TestDumpHoldsNoSecret(t *testing.T) {
	dump := invoke(t, "stork-lite dump -f -", secretObjects)
	for line := range strings.Lines(dump.stdout) {
		if strings.Contains(line, "hunter2") {
			t.Errorf("the dump has a secret in %s", line)
		}
	}
	for _, expected := range []string{`"env":"production"`, `"stork-lite.io/move":"true"`, `["serve","--driver","http","redacted-`, "mount -o user=me,password=redacted-", "VirtualMachineInstance"} {
		if !strings.Contains(dump.stdout, expected) {
			t.Errorf("expected %s in %+v", expected, dump)
		}
	}
	if again := invoke(t, "stork-lite dump -f -", secretObjects); again.stdout == dump.stdout {
		t.Error("two dumps have the same hashes, so their key is not random")
	}
	const class = "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: a, parameters: {restuserkey: hunter2}}"
	if actual := invoke(t, "stork-lite can-i apply "+writeTempFile(t, class)+" -f -", dump.stdout); actual.code != 0 || !strings.Contains(actual.stdout, "the dump has redacted them") {
		t.Errorf("expected an unchanged class to pass as not checked, actual %+v", actual)
	}
}

func TestDumpKeepsOnlyTheParametersThatAnErrorRepeats(t *testing.T) {
	const objects = `
apiVersion: v1
kind: List
items:
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: a/b, parameters: {pool: silver, site: hunter2, password: opening}}
- {apiVersion: v1, kind: Node, metadata: {name: n1}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: a}, spec: {storageClassName: fast}, status: {phase: Pending}}
- {apiVersion: v1, kind: Pod, metadata: {name: db, namespace: a}, spec: {volumes: [{name: a, persistentVolumeClaim: {claimName: data}}]}}
- apiVersion: v1
  kind: Event
  metadata: {name: a, namespace: a}
  involvedObject: {kind: PersistentVolumeClaim, name: data}
  type: Warning
  reason: ProvisioningFailed
  message: error opening silver
`
	dump := invoke(t, "stork-lite dump -f -", objects).stdout
	if strings.Contains(dump, "hunter2") || strings.Contains(dump, `"opening"`) {
		t.Errorf("expected only the value of pool, actual %s", dump)
	}
	for _, input := range []string{objects, dump} {
		if actual := invoke(t, "stork-lite explain db -n a -f -", input); !strings.Contains(actual.stdout, "does not accept pool,") {
			t.Errorf("expected the parameter pool as the cause, actual %+v", actual)
		}
	}
}

func TestDumpKeepsCommandsEqualOrDifferent(t *testing.T) {
	const objects = `
{apiVersion: v1, kind: Node, metadata: {name: n1}}
---
{apiVersion: v1, kind: Node, metadata: {name: n2}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], iscsi: {targetPortal: a, iqn: a, lun: 0}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {volumeName: data}, status: {phase: Bound}}
---
{apiVersion: v1, kind: Pod, metadata: {name: %s}, status: {phase: %s},
 spec: {nodeName: %s, volumes: [{name: a, persistentVolumeClaim: {claimName: data}}], containers: [{name: a, args: [%s], volumeMounts: [{name: a}]}]}}
---`
	for argument, expectedFix := range map[string]string{"serve": "Then stop that pod", "backup": "Run this pod on n1 too"} {
		files := fmt.Sprintf(objects, "first", "Running", "n1", "serve") + fmt.Sprintf(objects, "second", "Pending", "n2", argument)
		if actual := invoke(t, "stork-lite explain second -f -", invoke(t, "stork-lite dump -f -", files).stdout); !strings.Contains(actual.stdout, expectedFix) {
			t.Errorf("with the argument %s: expected %q, actual %+v", argument, expectedFix, actual)
		}
	}
}

func TestTruncatedDumpIsRejected(t *testing.T) {
	dump := invoke(t, "stork-lite dump -f EXAMPLE", "").stdout
	if expected, actual := invoke(t, "stork-lite status -A -f EXAMPLE", ""), invoke(t, "stork-lite status -A -f -", dump); actual != expected {
		t.Errorf("expected %+v, actual %+v", expected, actual)
	}
	if actual := invoke(t, "stork-lite status -A -f -", dump[:strings.LastIndex(dump, ",\n")]); actual.code != exitError || !strings.Contains(actual.stderr, "truncated") {
		t.Errorf("expected an error, actual %+v", actual)
	}
}
