package convert

import (
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
)

func (c *converter) bucket(s source) {
	const longestName = 56
	bucket := &v1alpha1.Bucket{}
	bucket.Name, bucket.Namespace = s.name, s.namespace
	if len(s.name) > longestName {
		bucket.Name = validName(s.name, longestName)
		s.at.Decide("the Bucket and its Secret are named %s: such a name has at most %d characters", bucket.Name, longestName)
	}
	if key := [2]string{"Bucket", bucket.Namespace + "/" + bucket.Name}; c.taken[key] {
		s.at.Reject("another Bucket is named %s too; give this claim a shorter name", bucket.Name)
	} else {
		c.taken[key] = true
	}
	out, config := &bucket.Spec, s.spec.Get("additionalConfig")
	out.BucketName = s.spec.Get("bucketName").Text()
	s.spec.Get("generateBucketName").Drop("left out: without a bucketName, Keelson makes one from the namespace and the name")
	out.Quota.Size = config.Get("bucketMaxSize").Or(config.Get("maxSize")).Quantity()
	if objects := config.Get("bucketMaxObjects").Or(config.Get("maxObjects")).Quantity(); objects != nil {
		out.Quota.Objects = new(objects.Value())
	}
	c.bucketStore(s, out)
	s.at.Decide("the Bucket gives a Secret and no ConfigMap: AWS_ENDPOINT_URL takes the place of BUCKET_HOST and BUCKET_PORT")
	c.emit("Bucket", bucket, s)
}

func (c *converter) bucketStore(s source, out *v1alpha1.BucketSpec) {
	className := s.spec.Get("storageClassName")
	name := className.Text()
	i := slices.IndexFunc(c.classes, func(k *class) bool { return k.kind == bucketClass && k.name == name })
	if i < 0 {
		out.Store = validName(name, maxName)
		if stores := slices.DeleteFunc(slices.Clone(c.made), func(m counterpart) bool { return m.kind != "ObjectStore" }); len(stores) == 1 {
			out.Store = stores[0].name
		} else if name == "" {
			className.Refuse("it names no class, so its store is not known")
			return
		}
		className.Decide("the class is not in the input, so the store is taken to be %s; give its file too, or correct spec.store", out.Store)
		return
	}
	k := c.classes[i]
	if k.target == "" {
		k.at.Get("parameters", "objectStoreName").Refuse("it names no store")
	}
	var found bool
	if out.Store, found = c.find("ObjectStore", k.namespace, k.target); !c.refuseExternal(className, k.namespace, "buckets") && !found {
		k.at.Decide("its store is not in the input; the Buckets wait until there is an ObjectStore %s", out.Store)
	}
	k.at.Get("parameters", "bucketName").Forbid("this shares a bucket that exists, and a Bucket always makes its own")
	if policy := k.at.Get("reclaimPolicy"); policy.Given() {
		out.DeletionPolicy = v1alpha1.DeletionPolicy(policy.Text())
	} else {
		policy.Note("without it Rook erases a deleted claim's bucket; Keelson keeps it, unless you set deletionPolicy: Delete")
	}
}
