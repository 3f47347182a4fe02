package pool

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/work"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// Ensure makes or corrects the pools of one object, after checking that all of them can be.
func (*Pools) Ensure(ctx context.Context, c *client.Client, spec Spec) error {
	if spec.isExisting() {
		_, err := Locate(ctx, c.Reader, spec)
		return err
	}
	owned, ownedErr := observeOwnership(ctx, c.Reader)
	crush, crushErr := c.CrushMap(ctx)
	if err := cmp.Or(ownedErr, crushErr); err != nil {
		return err
	}
	targets, err := owned.admit(spec, crush)
	if err != nil {
		return err
	}
	var newIntents []client.Write
	for _, t := range targets {
		if t.pool == nil {
			newIntents = append(newIntents, client.SetRecord(intents+t.name, struct{}{}))
		}
	}
	if err := c.DoAll(ctx, newIntents...); err != nil {
		return err
	}
	if err := work.Each(targets, func(t target) error { return apply(ctx, c, t) }); err != nil {
		return err
	}
	if err := settleIntents(ctx, c, func(owner Owner) bool { return owner == spec.Owner() }); err != nil {
		return err
	}
	if len(newIntents) > 0 {
		return RaiseTries(ctx, c)
	}
	return growGroups(ctx, c, targets)
}

// admit returns an object's pools with their names, and with a number of placement groups for each that is new.
// It refuses all of them if one cannot be made or changed as the spec asks.
func (o ownership) admit(spec Spec, crush *model.CrushMap) ([]target, error) {
	expected, err := crush.WithOwed(o.osdmap, o.records)
	if err != nil {
		return nil, err
	}
	targets, err := o.locate(spec)
	for i, t := range targets {
		if err := cmp.Or(o.checkAdoption(t), t.checkPlacement(t.pool, crush, expected)); err != nil {
			return nil, err
		}
		if t.pool == nil && t.groups == 0 {
			targets[i].groups = firstGroups(expected.Domains(t.class)["osd"], t.width(), copiesOnClass(o.osdmap, crush, t.class))
		}
	}
	return targets, err
}

func observeMaps(ctx context.Context, r *client.Reader) (*model.OSDMap, *model.CrushMap, error) {
	osdmap, osdErr := r.OSDMap(ctx)
	crush, crushErr := r.CrushMap(ctx)
	return osdmap, crush, cmp.Or(osdErr, crushErr)
}

// apply sends its commands in order: commands for one pool that the monitors commit in one round can overwrite
// each other.
func apply(ctx context.Context, c *client.Client, t target) error {
	osdmap, crush, err := observeMaps(ctx, c.Reader)
	if err != nil {
		return err
	}
	if err := c.Do(ctx, t.creation(osdmap, crush)...); err != nil {
		return explainGroupLimit(err)
	}
	if osdmap, crush, err = observeMaps(ctx, c.Reader); err != nil {
		return err
	}
	pool, rule := osdmap.Pool(t.name), crush.Rule(t.ruleName())
	if pool == nil || rule == nil {
		return kit.Waiting("Creating", "Ceph is making the pool %s", t.name)
	}
	return explainGroupLimit(c.Do(ctx, t.corrections(pool, rule.ID)...))
}

func explainGroupLimit(err error) error {
	if client.Errno(err) == syscall.ERANGE {
		return kit.Stalled("TooManyPlacementGroups", "Add disks, or delete a pool: %v", err)
	}
	return err
}

// creation returns the commands that make the CRUSH rule and the pool, as far as they are missing.
func (t target) creation(osdmap *model.OSDMap, crush *model.CrushMap) (writes []client.Write) {
	if crush.Rule(t.ruleName()) == nil {
		writes = createRule(t)
	}
	if osdmap.Pool(t.name) == nil {
		writes = append(writes, createPool(t))
	}
	return writes
}

// corrections returns the commands that bring a pool in line with its target. The mark comes first.
func (t target) corrections(pool *model.Pool, rule int) []client.Write {
	writes := marking(pool, t.application, t.mark)
	set := func(differs bool, name, value string) {
		if differs {
			writes = append(writes, setOption(t.name, name, value))
		}
	}
	resized, minSize := t.erasure == nil && pool.Size != t.replicas, model.MinSize(t.layout())
	set(pool.Rule != rule, "crush_rule", t.ruleName())
	set(resized, "size", strconv.Itoa(t.replicas))
	set(resized || pool.MinSize != minSize, "min_size", strconv.Itoa(minSize))
	set(t.erasure != nil && !pool.HasFlag("ec_overwrites"), "allow_ec_overwrites", "true")
	if t.compression == "" {
		set(cmp.Or(pool.Options.CompressionMode, "none") != "none", "compression_mode", "none")
	} else {
		set(pool.Options.CompressionAlgorithm != t.compression, "compression_algorithm", t.compression)
		set(pool.Options.CompressionMode != "aggressive", "compression_mode", "aggressive")
	}
	if pool.Quota != t.quota {
		writes = append(writes, client.SetQuota(t.name, t.quota))
	}
	return writes
}

func createRule(t target) []client.Write {
	name, domain := client.Arg("name", t.ruleName()), model.CrushType(t.domain)
	if t.erasure == nil {
		return []client.Write{client.NewWrite("osd crush rule create-replicated",
			name, client.Arg("root", model.CrushRoot), client.Arg("type", domain), client.ArgIfSet("class", t.class))}
	}
	profile := []string{
		fmt.Sprint("k=", t.erasure.DataChunks), fmt.Sprint("m=", t.erasure.CodingChunks),
		"crush-failure-domain=" + domain, "crush-device-class=" + t.class,
	}
	return []client.Write{
		client.NewWrite("osd erasure-code-profile set", name, client.Arg("profile", profile)),
		client.NewWrite("osd crush rule create-erasure", name, client.Arg("profile", t.ruleName())),
	}
}

func createPool(t target) client.Write {
	poolType, profile := "replicated", ""
	if t.erasure != nil {
		poolType, profile = "erasure", t.ruleName()
	}
	return client.NewWrite("osd pool create",
		client.Arg("pool", t.name), client.Arg("pool_type", poolType), client.Arg("rule", t.ruleName()),
		client.ArgIfSet("size", t.replicas), client.ArgIfSet("erasure_code_profile", profile),
		client.Arg("pg_num", t.groups), client.Arg("pgp_num", t.groups),
		client.Arg("pg_num_min", t.groups), client.ArgIfSet("pg_num_max", t.mostGroups),
		// Ceph keeps the names that start with a dot for itself.
		client.ArgIfSet("yes_i_really_mean_it", strings.HasPrefix(t.name, ".")))
}

func setOption(pool, name, value string) client.Write {
	// Ceph asks for a confirmation before it leaves a pool with one replica.
	return client.NewWrite("osd pool set", client.Arg("pool", pool), client.Arg("var", name), client.Arg("val", value),
		client.ArgIfSet("yes_i_really_mean_it", name == "size"))
}
