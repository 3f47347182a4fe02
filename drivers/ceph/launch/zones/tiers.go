package zones

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
)

// Tier is an entry of a gateway's file of tiers.
type Tier struct {
	Class string `json:"class"`
	S3    TierS3 `json:"s3"`
	CA    string `json:"ca,omitempty"`
}

// TierS3 is a tier's bucket, as a zone group has it.
type TierS3 struct {
	Endpoint  string `json:"endpoint"`
	Bucket    string `json:"target_path"`
	Region    string `json:"region"`
	AccessKey string `json:"access_key"`
	SecretKey string `json:"secret"`
	// An object of at least Threshold bytes is sent in parts.
	Threshold int64 `json:"multipart_sync_threshold"`
	PartSize  int64 `json:"multipart_min_part_size"`
}

type tierEntry struct {
	Class  string     `json:"key"`
	Config tierConfig `json:"val"`
}

type tierConfig struct {
	Type  string `json:"tier_type"`
	Class string `json:"storage_class"`
	S3    TierS3 `json:"s3"`
	// Without KeepHead, an object that has moved would vanish from its bucket.
	KeepHead     bool   `json:"retain_head_object"`
	ReadThrough  bool   `json:"allow_read_through"`
	RestoreDays  int    `json:"read_through_restore_days"`
	RestoreClass string `json:"restore_storage_class"`
}

// add keeps the tiers that it is not given, since objects may be there.
func (t *target) add(tiers []Tier) error {
	for _, tier := range tiers {
		entry := tierEntry{tier.Class, tierConfig{"cloud-s3", tier.Class, tier.S3, true, true, 1, "STANDARD"}}
		if i := slices.IndexFunc(t.Tiers, func(have tierEntry) bool { return have.Class == tier.Class }); i < 0 {
			t.Tiers, t.Classes = append(t.Tiers, entry), append(t.Classes, tier.Class)
		} else if was := t.Tiers[i].Config.S3; was.Endpoint != tier.S3.Endpoint || was.Bucket != tier.S3.Bucket {
			return fmt.Errorf("the tier %s has had objects at %s/%s. Give the new one another name", tier.Class, was.Endpoint, was.Bucket)
		} else {
			t.Tiers[i] = entry
		}
	}
	return nil
}

// EnsureTiers writes the zone group whole, because `zonegroup placement modify` would take the keys as arguments. It returns
// the arguments for a gateway that has, or has had, a tier.
func (t Tool) EnsureTiers(tiersFile, bundleFile string) (args []string, _ error) {
	var tiers []Tier
	if text, err := os.ReadFile(tiersFile); !errors.Is(err, fs.ErrNotExist) && (err != nil || json.Unmarshal(text, &tiers) != nil) {
		return nil, fmt.Errorf("%s cannot be read", tiersFile)
	}
	g, err := ask[group](t, "zonegroup", "get")
	i := slices.IndexFunc(g.Targets, func(t target) bool { return t.Name == Placement })
	if err != nil || i < 0 || len(tiers)+len(g.Targets[i].Tiers) == 0 {
		return nil, err
	}
	if err = g.Targets[i].add(tiers); err == nil && len(tiers) > 0 {
		err = errors.Join(t.set("zonegroup", g), trust(tiers, bundleFile))
	}
	// An object that is asked for would otherwise wait up to 15 minutes to be fetched.
	return []string{"--default-rgw-restore-processor-period=5"}, err
}

// trust has the gateway accept the tiers' certificate authorities beside the image's.
func trust(tiers []Tier, bundleFile string) error {
	var bundle []byte
	for _, tier := range tiers {
		if tier.CA != "" {
			bundle = append(bundle, tier.CA+"\n"...)
		}
	}
	if bundle == nil {
		return nil
	}
	// Debian's images have the first, and Red Hat's the second.
	for _, path := range []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"} {
		if system, err := os.ReadFile(path); err == nil {
			bundle = append(bundle, system...)
		}
	}
	return errors.Join(os.WriteFile(bundleFile, bundle, 0o644), os.Setenv("CURL_CA_BUNDLE", bundleFile))
}
