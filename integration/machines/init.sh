#!/bin/sh
# Process 1 of a machine. The kernel's command line sets NODE, ADDRESS, GATEWAY, PODS, API, SERVICE, TOKEN and IMPORT_PORT.
set -eu
export PATH=/usr/sbin:/usr/bin

# The initrd has mounted /proc and /dev.
mount -t sysfs sysfs /sys
mkdir -p /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs tmpfs /run
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount --make-rshared /
modprobe -a virtio_net overlay bridge veth loop

hostname "$NODE"
echo "$NODE" | md5sum | cut -c -32 >/etc/machine-id
ip link set lo up
ip address add "$ADDRESS/24" dev eth0
ip link set eth0 up
ip route add default via "$GATEWAY"
echo 1 >/proc/sys/net/ipv4/ip_forward
# No kube-proxy runs, and this is the one Service that pods call.
iptables -t nat -A PREROUTING -d "$SERVICE" -p tcp --dport 443 -j DNAT --to-destination "$API"

mkdir -p /var/lib/disks /etc/cni/net.d /etc/kubernetes
ln -sf /dev/vdb /var/lib/disks/shared

cat >/etc/cni/net.d/bridge.conf <<END
{"cniVersion": "0.4.0", "name": "pods", "type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
 "ipam": {"type": "host-local", "subnet": "$PODS", "dataDir": "/run/cni"}}
END

cat >/etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "registry.k8s.io/pause:3.10"
disable_apparmor = true
cni.bin_dir = "/usr/lib/cni"
END

cat >/etc/kubernetes/kubeconfig <<END
clusters: [{name: local, cluster: {server: "https://$API", insecure-skip-tls-verify: true}}]
users: [{name: local, user: {token: "$TOKEN"}}]
contexts: [{name: local, context: {cluster: local, user: local}}]
current-context: local
END

cat >/etc/kubernetes/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
resolvConf: ""
# Nothing answers there. It only spares each pod a warning.
clusterDNS: [10.96.0.10]
makeIPTablesUtilChains: false
# Scenarios wait for changes to a ConfigMap, which by default take a minute to reach a pod.
syncFrequency: 10s
localStorageCapacityIsolation: false
# There is no registry to fetch an image from again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 50Mi}
END

# Starting a container keeps an emulated processor busy for seconds. The pods that are running must not wait for that.
busybox renice 19 -p $$

containerd --log-level warn &
until [ -S /run/containerd/containerd.sock ]; do sleep 1; done

# Takes an image archive from each connection, with the command that `kind load image-archive` uses.
busybox nc -ll -p "$IMPORT_PORT" -e sh -c \
	'ctr --namespace=k8s.io images import --all-platforms --digests --snapshotter=overlayfs - 2>&1 && sync && echo imported' &

# Process 1 stays a shell, which reaps orphans. If the kubelet ends, so does the machine.
kubelet --config /etc/kubernetes/kubelet.yaml --kubeconfig /etc/kubernetes/kubeconfig --node-ip "$ADDRESS" --housekeeping-interval 1m 2>&1 |
	grep --line-buffered -v 'cannot find filesystem info'
