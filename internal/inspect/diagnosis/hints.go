package diagnosis

import "strings"

// hint is the text of a placeholder for an error that matches pattern. The last of a list matches any error.
type hint struct{ pattern, text string }

// selectHint returns the text of the first of hints that matches an error of f.
func (c *Cluster) selectHint(f failure, hints []hint) string {
	errorText := strings.ToLower(strings.Join(f.errors, " "))
	for _, hint := range hints[:len(hints)-1] {
		if c.classifier.compile(hint.pattern).MatchString(errorText) {
			return hint.text
		}
	}
	return hints[len(hints)-1].text
}

// listRepairHints has the steps that make a program start on damaged files.
func listRepairHints() []hint {
	return []hint{
		{`checkpoint`, "run pg_resetwal on the data directory"},
		{`append only|\baof\b`, "run redis-check-aof --fix on that file"},
		{`tc log`, "move tc.log out of the data directory"},
		{`innodb`, "start once with innodb_force_recovery, and dump the data"},
		{`wiredtiger|wt_`, "run mongod --repair"},
		{`opening storage|chunks_head`, "move the block that the error names, or else wal and chunks_head, out of the data directory"},
		{text: "use the program's repair tool, or move the file that the error names aside"},
	}
}

// listPackageHints has the packages of the programs that a mount runs.
func listPackageHints() []hint {
	return []hint{
		{`\bxfs`, "xfsprogs"},
		{`\brbd\b|ceph`, "ceph-common"},
		{`gluster`, "the GlusterFS client"},
		{`cryptsetup`, "cryptsetup"},
		{`\bnvme\b`, "nvme-cli"},
		{`\bz(fs|pool)\b`, "the ZFS utilities"},
		{`\b(lv|vg)(create|s)\b`, "lvm2"},
		{text: "the program that the error names, or else the storage system's client and the mkfs for the volume's fsType,"},
	}
}
