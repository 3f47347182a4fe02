import { badge, bar, count, el, matches, prose, replace, size } from "./dom.js";

const firstRows = 20;
const expanded = new Set();
const latest = new Map();

// showTable draws the first rows of a long table, and the rest on request.
function showTable(id, filter, empty, header, items, cells) {
  latest.set(id, () => showTable(id, filter, empty, header, items, cells));
  const parent = document.getElementById(id);
  if (!items.length) {
    return replace(parent, el("p", { class: "card empty" }, filter ? "None matches." : empty));
  }
  const row = ([name, ...rest]) => el("tr", {}, el("th", { scope: "row" }, name), rest.map((cell, i) => el("td", { "data-title": header[i + 1] }, el("div", {}, cell))));
  const more = el("button", { type: "button", "data-key": `more ${id}` }, expanded.has(id) ? `Show the first ${firstRows}` : `Show all ${items.length}`);
  more.addEventListener("click", () => {
    expanded.delete(id) || expanded.add(id);
    latest.get(id)();
  });
  replace(parent,
    el("div", { class: "card table" }, el("table", {},
      el("thead", {}, el("tr", {}, header.map((title) => el("th", { scope: "col" }, title)))),
      el("tbody", {}, items.slice(0, expanded.has(id) ? Infinity : firstRows).map((item) => row(cells(item)))))),
    items.length > firstRows && more);
}

const faint = (...text) => el("span", { class: "faint" }, text);

const why = (message) => message && el("p", { class: "faint why" }, prose(message));

function stateOf({ ready, stale, missingCopies }) {
  if (!ready) {
    return ["bad", "Not ready"];
  }
  if (stale) {
    return ["warning", "Unknown"];
  }
  return missingCopies ? ["warning", "Degraded"] : ["good", "Ready"];
}

const state = (item) => [badge(...stateOf(item)), !item.ready && why(item.message)];

// A state counts from its start, so that "ready" does not find what is not ready.
const isIn = (filter, item) => stateOf(item)[1].toLowerCase().startsWith(filter);

const usage = (used, total, name) => el("div", { class: "usage" }, bar(used, total, `Space used in ${name}`), `${size(used)} of ${size(total)}`);

function afterLoss(loss) {
  switch (loss?.outcome) {
    case undefined: return "–";
    case "Lost": return badge("bad", `Data is lost with ${loss.node}`);
    case "Stopped": return badge("bad", `I/O stops without ${loss.node}`);
    case "Full": return badge("warning", `No room without ${loss.node}`);
    default: return [`${size(loss.availableBytes)} free`, loss.outcome === "Degraded" && faint(", with less protection")];
  }
}

export function showHolders({ clusters }, filter) {
  const kinds = { pools: "Pool", filesystems: "Filesystem", objectStores: "ObjectStore" };
  const all = clusters.flatMap((cluster) => Object.entries(kinds).flatMap(([list, kind]) => cluster[list].map((holder) => ({ ...holder, kind }))));
  showTable("holders", filter, "No Pool, Filesystem or ObjectStore yet.",
    ["Name", "Kind", "State", "Protection", "Free", "Used", "After losing a node", "Reached through"],
    all.filter((h) => isIn(filter, h) || matches(filter, h.name, h.kind, h.cluster, h.storageClass)),
    (h) => [
      h.name, [h.kind, clusters.length > 1 && faint(" in ", h.cluster)], state(h), h.protection ?? "–", h.capacity ? size(h.capacity.availableBytes) : "–",
      h.capacity ? usage(h.capacity.usedBytes, h.capacity.totalBytes, h.name) : "–", afterLoss(h.afterNodeLoss),
      h.storageClass ? [faint("class "), h.storageClass] : h.endpoint ?? "–",
    ]);
}

export function showRetained({ clusters }, filter) {
  const all = clusters.flatMap((cluster) => (cluster.retained?.items ?? []).map((item) => ({ ...item, cluster: cluster.name })));
  const unlisted = clusters.reduce((sum, cluster) => sum + (cluster.retained?.count ?? 0), 0) - all.length;
  const name = (item) => [item.namespace, item.name].filter(Boolean).join("/");
  document.getElementById("retained-part").hidden = !all.length;
  replace(document.getElementById("retained-rest"), unlisted > 0 && `And ${count(unlisted, "other")}.`);
  showTable("retained", filter, "None.", ["Name", "Kind", "Size", "To use it again"],
    all.filter((item) => matches(filter, name(item), item.kind, item.cluster, item.claim, item.bucketName)),
    (item) => [name(item), [item.kind, clusters.length > 1 && faint(" in ", item.cluster)], item.bytes === undefined ? "–" : size(item.bytes), item.advice]);
}

const shortModes = { ReadWriteOnce: "RWO", ReadWriteOncePod: "RWOP", ReadWriteMany: "RWX", ReadOnlyMany: "ROX" };

const users = (pods = []) => (pods.length ? el("ul", { class: "users" }, pods.map((pod) => el("li", {}, pod.name, pod.node && faint(" on ", pod.node)))) : "–");

const rate = (word, operations, bytes) => operations > 0 && el("p", {}, faint(word, " "), `${operations.toLocaleString("en")}/s, ${size(bytes)}/s`);

// load orders claims as keelson volumes does.
const load = ({ io: { readsPerSecond = 0, writesPerSecond = 0, readBytesPerSecond = 0, writeBytesPerSecond = 0 } = {} }) =>
  (readsPerSecond + writesPerSecond) * 65536 + readBytesPerSecond + writeBytesPerSecond;

function traffic(v) {
  if (!v.io) {
    return "–";
  }
  return load(v) ? [rate("read", v.io.readsPerSecond, v.io.readBytesPerSecond), rate("write", v.io.writesPerSecond, v.io.writeBytesPerSecond)] : faint("idle");
}

function ago(time) {
  const minutes = Math.max(0, Math.floor((Date.now() - Date.parse(time)) / 60000));
  const [amount, unit] = minutes < 120 ? [minutes, "minute"] : minutes < 2880 ? [minutes / 60, "hour"] : [minutes / 1440, "day"];
  return el("time", { datetime: time, title: time }, minutes ? `${count(Math.floor(amount), unit)} ago` : "just now");
}

const timeOrNone = (time) => (time ? ago(time) : badge("warning", "None"));

export function showBackups(policies, filter) {
  const name = (p) => `${p.namespace}/${p.name}`;
  const condition = (p) => (p.ready && p.trouble ? [badge("warning", p.overdue ? "Overdue" : "Degraded"), why(p.trouble)] : state(p));
  showTable("backups", filter, "No BackupPolicy yet, so no claim has a backup.",
    ["Policy", "State", "Target", "Last good", "Verified"],
    policies.filter((p) => matches(filter, name(p), p.target)),
    (p) => [
      name(p), condition(p), p.target ?? faint("snapshots only"), timeOrNone(p.lastGood),
      p.lastVerified ? [ago(p.lastVerified), faint(`, in ${count(p.verifySeconds ?? 0, "second")}`)] : "–",
    ]);
}

export function showSites({ peers, mirrors, replicatedStores }, filter) {
  const storesOf = (p) => replicatedStores.filter((s) => s.peer === p.name).map((s) => el("div", {}, s.name, faint(", last sync "), timeOrNone(s.lastSync)));
  showTable("peers", filter, "No Peer yet.", ["Peer", "State", "Cluster", "Replicated stores"],
    peers.filter((p) => matches(filter, p.name, p.cluster)),
    (p) => [p.name, state(p), p.cluster, storesOf(p)]);
  const name = (m) => `${m.namespace}/${m.name}`;
  showTable("mirrors", filter, "No Mirror yet, so no claim has a copy on another site.",
    ["Mirror", "State", "This site", "Peer", "Volumes", "Last sync"],
    mirrors.filter((m) => matches(filter, name(m), m.peer, m.state)),
    (m) => [
      name(m), m.ready && m.lag ? [badge("warning", "Lagging"), why(m.lag)] : state(m), m.state ?? "–", m.peer,
      m.volumes.toLocaleString("en"), timeOrNone(m.lastSync),
    ]);
}

const phaseTones = { Bound: "good", Pending: "warning" };

export function showVolumes(volumes, filter) {
  const claim = (v) => v.claim && `${v.claim.namespace}/${v.claim.name}`;
  showTable("volumes", filter, "No claim has a volume of Keelson's yet.",
    ["Claim", "State", "Size", "Access", "Stored in", "Used by", "Used", "I/O", "Last backup"],
    volumes.filter((v) => matches(filter, claim(v), v.name, v.phase, v.pool, v.filesystem, v.storageClass, (v.pods ?? []).flatMap((pod) => [pod.name, pod.node])))
      .sort((a, b) => (b.phase === "Pending") - (a.phase === "Pending") || load(b) - load(a)),
    (v) => [
      el("span", { title: v.name }, claim(v) ?? v.name), [badge(phaseTones[v.phase] ?? "quiet", v.phase), why(v.message)], size(v.bytes),
      (v.accessModes ?? []).map((mode) => shortModes[mode] ?? mode).join(", "),
      v.pool ? [faint("Pool "), v.pool] : v.filesystem ? [faint("Filesystem "), v.filesystem] : "–", users(v.pods),
      v.usedBytes === undefined ? "–" : size(v.usedBytes), traffic(v), v.phase === "Bound" ? timeOrNone(v.lastBackup) : "–",
    ]);
}

export function showBuckets(buckets, filter) {
  showTable("buckets", filter, "No Bucket yet.",
    ["Bucket", "State", "Size", "Objects", "Store", "Name in S3", "Last backup"],
    buckets.filter((b) => isIn(filter, b) || matches(filter, `${b.namespace}/${b.name}`, b.store, b.bucketName)),
    (b) => [
      `${b.namespace}/${b.name}`, state(b), b.quotaBytes ? usage(b.bytes, b.quotaBytes, b.name) : size(b.bytes),
      b.objects.toLocaleString("en"), b.store, faint(b.bucketName ?? "–"), b.bucketName ? timeOrNone(b.lastBackup) : "–",
    ]);
}
