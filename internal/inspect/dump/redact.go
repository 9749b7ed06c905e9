package dump

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/stork-lite/stork-lite/internal/controller/registrar"
	"github.com/stork-lite/stork-lite/internal/inspect/load"
	"github.com/stork-lite/stork-lite/internal/watch"
)

// redactor replaces values by a keyed hash, which keeps them equal where they were. Its key is never written, so no guess can be tested.
type redactor struct {
	key                []byte
	fieldsByKind       map[string]string
	annotationPrefixes []string
	daemonFlags        *regexp.Regexp
	logs               *load.LogRedactor
}

func newRedactor(key []byte, optOutKey string) redactor {
	return redactor{key, listFieldsByKind(), listAnnotationPrefixes(optOutKey), regexp.MustCompile(daemonFlagPattern), load.NewLogRedactor()}
}

// jsonObject and the values in it are as encoding/json decodes them.
type jsonObject = map[string]any

// redactObject returns nil for an object that the commands do not read.
func (r *redactor) redactObject(object watch.Object) (jsonObject, error) {
	kind := object.GetObjectKind().GroupVersionKind().GroupKind().String()
	paths, isKnown := r.fieldsByKind[kind]
	if !isKnown || kind == "Setting.longhorn.io" && !slices.Contains(strings.Fields(longhornSettings), object.GetName()) {
		return nil, nil
	}
	if kind == "PersistentVolumeClaim" || kind == "CSIStorageCapacity.storage.k8s.io" {
		paths += " " + updateTimeField
	}
	// A template's annotations are hashed instead, since they are compared with a manifest's.
	annotations := object.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool { return !hasAnyPrefix(key, r.annotationPrefixes) })
	object.SetAnnotations(annotations)
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	selected := jsonObject{}
	for path := range strings.FieldsSeq(metadataFields + " " + paths) {
		copyPath(selected, fields, path)
	}
	isDaemon := kind == "Deployment.apps" && object.GetLabels()["app.kubernetes.io/name"] == registrar.ConfigurationName
	r.redactFields(selected, isDaemon)
	return selected, err
}

// copyPath copies the field at the dotted path, if source has it.
func copyPath(target, source jsonObject, path string) {
	name, rest, isNested := strings.Cut(path, ".")
	if source[name] != nil && !isNested {
		target[name] = source[name]
		return
	}
	switch value := source[name].(type) {
	case jsonObject:
		if target[name] == nil {
			target[name] = jsonObject{}
		}
		copyPath(target[name].(jsonObject), value, rest)
	case []any:
		items, _ := target[name].([]any)
		for i, item := range value {
			if i == len(items) {
				items = append(items, jsonObject{})
			}
			sourceItem, _ := item.(jsonObject)
			copyPath(items[i].(jsonObject), sourceItem, rest)
		}
		target[name] = items
	}
}

// redactFields goes by the names of fields, which mean the same at any depth: in a pod, a template or an inline volume.
func (r *redactor) redactFields(fields jsonObject, isDaemon bool) {
	for name, value := range fields {
		entries, _ := value.(jsonObject)
		switch name {
		case "labels", "matchLabels", "nodeSelector", "selector":
			// Their keys are not field names.
		case "ephemeralContainers", "ephemeralContainerStatuses", "imagePullSecrets", "hostAliases", "dnsConfig", "attachmentMetadata", "tokenRequests":
			delete(fields, name)
		case "command", "args":
			fields[name] = mapStrings(value, r.newWordRedactor(isDaemon))
		case "env", "envFrom", "workingDir", "livenessProbe", "readinessProbe", "startupProbe", "lifecycle", "gmsaCredentialSpec", "gitRepo", "options":
			fields[name] = mapStrings(value, r.hash)
		case "annotations":
			r.hashEntries(entries, r.annotationPrefixes, nil)
		case "parameters", "volumeAttributes":
			r.hashEntries(entries, listParameterPrefixes(), strings.Fields(parameterKeys))
		case "logLines":
			fields[name] = mapStrings(value, r.logs.RedactLine)
		case "mountOptions":
			fields[name] = mapStrings(value, r.redactMountOption)
		case "terminated":
			// A container that succeeds may return its results in this way.
			if entries["exitCode"] == int64(0) {
				delete(entries, "message")
			}
			if message, hasMessage := entries["message"].(string); hasMessage {
				reason, _ := entries["reason"].(string) // A reason is optional.
				entries["message"] = r.logs.RedactTermination(reason, message)
			}
			r.redactFields(entries, isDaemon)
		default:
			fields[name] = r.redactValue(value, isDaemon)
		}
	}
}

func (r *redactor) redactValue(value any, isDaemon bool) any {
	switch typed := value.(type) {
	case string:
		return r.hashCredentials(typed)
	case jsonObject:
		r.redactFields(typed, isDaemon)
	case []any:
		for i := range typed {
			typed[i] = r.redactValue(typed[i], isDaemon)
		}
	}
	return value
}

// mapStrings replaces each string in value, and keeps its structure.
func mapStrings(value any, replace func(string) string) any {
	switch typed := value.(type) {
	case string:
		return replace(typed)
	case jsonObject:
		for name := range typed {
			// The divisor of a resourceFieldRef must stay a quantity.
			if name != "divisor" {
				typed[name] = mapStrings(typed[name], replace)
			}
		}
	case []any:
		for i := range typed {
			typed[i] = mapStrings(typed[i], replace)
		}
	}
	return value
}

// hash keeps an empty text empty.
func (r *redactor) hash(text string) string {
	if text == "" {
		return ""
	}
	digest := hmac.New(sha256.New, r.key)
	digest.Write([]byte(text))
	return load.RedactedPrefix + hex.EncodeToString(digest.Sum(nil)[:6])
}

func hasAnyPrefix(key string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return prefix != "" && strings.HasPrefix(key, prefix) })
}

// hashEntries hashes each value whose key neither has one of keptPrefixes nor is among keptKeys.
func (r *redactor) hashEntries(entries jsonObject, keptPrefixes, keptKeys []string) {
	for key, value := range entries {
		if hasAnyPrefix(key, keptPrefixes) || slices.Contains(keptKeys, key) {
			entries[key] = mapStrings(value, r.hashCredentials)
		} else {
			entries[key] = mapStrings(value, r.hash)
		}
	}
}

func (r *redactor) hashCredentials(text string) string {
	return r.logs.ReplaceCredentials(text, r.hash)
}

// redactMountOption keeps the option's name, and whether its value has quotation marks.
func (r *redactor) redactMountOption(option string) string {
	name, value, hasValue := strings.Cut(option, "=")
	switch {
	case !hasValue:
		return option
	case strings.ContainsAny(value, `"'`):
		return name + `="` + r.hash(value) + `"`
	}
	return name + "=" + r.hash(value)
}

// newWordRedactor returns a function for the consecutive words of one command line.
func (r *redactor) newWordRedactor(isDaemon bool) func(string) string {
	if !isDaemon {
		return r.hash
	}
	isValue := false
	return func(word string) string {
		match := r.daemonFlags.FindStringSubmatch(word)
		isKept := isValue || match != nil
		if isValue = match != nil && match[1] != "" && match[2] == ""; isKept {
			return word
		}
		return r.hash(word)
	}
}
