package claims

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/resource"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/input"
)

// volume is what a template asks for.
type volume struct {
	storageClass string
	size         resource.Quantity
	deviceClass  v1alpha1.DeviceClass
}

func (v volume) equal(other volume) bool {
	return v.storageClass == other.storageClass && v.size.Equal(other.size) && v.deviceClass == other.deviceClass
}

func (v volume) claims(count int32) *v1alpha1.Claims {
	return &v1alpha1.Claims{StorageClass: v.storageClass, Size: v.size, Count: count}
}

// dataVolume follows Rook, in which a set's only template is for data whatever its name, and so is one without a name.
func (r Reader) dataVolume(templates input.Value) (data volume, ok bool) {
	items, found := templates.Items(), false
	for _, template := range items {
		switch isData := len(items) == 1 || cmp.Or(template.Get("metadata", "name").Text(), "data") == "data"; {
		case isData && found:
			template.Refuse("the set has a template for data already")
		case isData:
			found = true
			data, ok = r.readVolume(template)
		case !loseCompanion(template):
			template.Lose("left out: Rook uses only the templates data, metadata and wal")
		}
	}
	if !found {
		templates.Reject("the set needs a template named data")
	}
	return data, ok
}

// loseCompanion leaves out a template for an OSD's database or write-ahead log, and reports whether it was one.
func loseCompanion(template input.Value) bool {
	name := template.Get("metadata", "name").Text()
	if name != "metadata" && name != "wal" {
		return false
	}
	template.Lose("left out: an OSD on a claim keeps its database and write-ahead log on its data volume, which may be slower and must have room for them")
	return true
}

func (r Reader) readVolume(template input.Value) (v volume, ok bool) {
	template.Get("metadata", "name").Text()
	annotations := template.Get("metadata", "annotations")
	for _, key := range annotations.Entries() {
		switch at := annotations.Get(key); key {
		case "crushDeviceClass":
			v.deviceClass = v1alpha1.DeviceClass(at.Text())
		case "crushInitialWeight", "crushPrimaryAffinity":
			at.Lose("left out: the OSDs get the default weight and primary affinity")
		default:
			at.Lose("left out: Keelson copies no annotations to its claims; if the volumes depend on this one, use a StorageClass that does the same")
		}
	}

	spec := template.Get("spec")
	for _, key := range []string{"selector", "volumeName", "dataSource", "dataSourceRef"} {
		spec.Get(key).Forbid("Keelson's claims ask only for a class and a size, so they could get other volumes than these")
	}
	spec.Get("volumeAttributesClassName").Lose("left out: the volumes get the attributes that their StorageClass gives them")
	spec.Get("volumeMode").AcceptIf("Block")
	for _, mode := range spec.Get("accessModes").Items() {
		mode.AcceptIf("ReadWriteOnce")
	}

	class := spec.Get("storageClassName")
	if v.storageClass = class.Text(); v.storageClass == "" {
		class.Reject("Keelson does not use the default StorageClass; name the class of the volumes")
	} else if r.StaticClasses[v.storageClass] {
		class.Decide("the class provisions nothing, so each node needs a free PersistentVolume in the mode Filesystem of at least %s, besides its block volumes. "+
			"If those are local disks, select the disks themselves instead", stateSize)
	}
	request := spec.Get("resources", "requests", "storage")
	size := request.Quantity()
	switch {
	case !request.Given():
		request.Reject("the template needs a size")
	case size == nil:
	case size.CmpInt64(v1alpha1.SmallestDisk) < 0:
		request.Reject("the volume of an OSD must have at least 2Gi")
	default:
		v.size, ok = *size, v.storageClass != ""
	}
	return v, ok
}
