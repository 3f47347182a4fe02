import { badge, clean, count, el, fillingPercent, matches, prose, replace, size } from "./dom.js";

const map = document.getElementById("map");
let shown = new Map();
let chosen;
let byReader = false;

const layoutOf = ({ encrypted, database }) => [encrypted && "encrypted", database?.fastDiskPath && `database on ${database.fastDiskPath}`];

const usesByRole = { Slices: "divided for databases", Database: "holds a database" };

function deviceTile(node, cluster, device, disk) {
  const { use } = device;
  const tile = { key: `${node.name} ${device.id}`, node: node.name, path: device.path, link: device.link, names: [device.id, device.disk], bytes: device.bytes, disk, cluster, daemon: use?.daemon, percent: use?.percent, layout: layoutOf(device) };
  const fault = (device.missing && "missing") || (device.database?.missing && "its database is missing") || (node.down && "its node is down") || (use && !use.up && "down");
  if (fault) {
    return { ...tile, kind: "faulty", mark: "!", percent: undefined, state: fault };
  }
  return { ...tile, kind: use?.percent >= fillingPercent ? "filling" : "used", state: use ? `${use.percent}% full` : "in use" };
}

function diskTile(disk) {
  const tile = { key: disk.name, node: disk.node, path: disk.path, bytes: disk.bytes, disk };
  switch (disk.state) {
    case "Available": return { ...tile, kind: "available", mark: "+", state: disk.sliceOf ? "a free slice" : "available" };
    case "InUse": return { ...tile, kind: "used", state: usesByRole[disk.owner?.role] ?? "in use", cluster: disk.owner?.cluster };
    default: return { ...tile, kind: "other", state: `left alone (${disk.reason ?? "not yet examined"})` };
  }
}

// A cluster also knows directories and vanished disks, which have no Disk.
function tilesOf(node, disks) {
  const left = new Map(disks.map((disk) => [disk.name, disk]));
  const tiles = node.clusters.flatMap((member) => (member.devices ?? []).map((device) => {
    const disk = device.missing ? undefined : left.get(device.disk);
    left.delete(disk?.name);
    return deviceTile(node, member.cluster, device, disk);
  }));
  return [...tiles, ...[...left.values()].map(diskTile)].sort((a, b) => a.path.length - b.path.length || a.path.localeCompare(b.path));
}

const label = (tile) => clean(`${tile.node} ${tile.path}, ${size(tile.bytes)}, ${tile.state}`);

function button(tile, roomy) {
  const isChosen = tile.key === chosen;
  const node = el("button", {
    type: "button", class: `tile ${tile.kind}`, "data-key": tile.key, "aria-label": label(tile), title: label(tile),
    "aria-current": isChosen, tabindex: isChosen ? 0 : -1,
  }, !roomy ? tile.mark : [
    el("b", {}, tile.mark && `${tile.mark} `, tile.path.replace("/dev/", "")),
    el("span", {}, size(tile.bytes), tile.percent !== undefined && ` · ${tile.percent}%`),
  ]);
  node.style.setProperty("--fill", `${tile.percent ?? 0}%`);
  return node;
}

function card(node, tiles, roomy) {
  const unready = node.clusters.find((member) => !member.ready);
  const daemons = new Map();
  for (const { type, running } of node.clusters.flatMap((member) => member.daemons ?? [])) {
    const [up, total] = daemons.get(type) ?? [0, 0];
    daemons.set(type, [up + (running && !node.down), total + 1]);
  }
  const summary = [...daemons].map(([type, [up, total]]) => `${type} ${up}/${total}`);
  return el("div", { class: "card node", role: "group", "aria-label": node.name },
    el("h3", {}, node.name, " ", node.down ? badge("bad", "Down") : unready && badge("warning", "Not ready"), " ", node.cordoned && badge("quiet", "Cordoned")),
    el("p", { class: "faint" }, [node.zone, node.rack, ...(summary.length ? summary : ["no daemons"])].filter(Boolean).join(" · ")),
    el("div", { class: roomy ? "tiles roomy" : "tiles" }, tiles.length ? tiles.map((tile) => button(tile, roomy)) : el("span", { class: "faint" }, "No disks")));
}

function showDetail() {
  const tile = shown.get(chosen);
  const { link = tile?.link, model, serial, message } = tile?.disk ?? {};
  const facts = tile && [tile.cluster && `cluster ${tile.cluster}`, tile.daemon, ...(tile.layout ?? []), link, model, serial].filter(Boolean);
  replace(document.getElementById("detail"), tile && [
    el("p", {}, el("strong", {}, label(tile)), " ", el("span", { class: "faint" }, facts.join(" · ")), tile.kind === "other" && [" ", prose(message)]),
    el("p", { class: "faint hint" }, `${count(shown.size, "disk")}; arrow keys move`),
  ]);
}

// namesOf has each name under which a finding or a command gives a disk, also one that has vanished.
function namesOf({ node, path, link, names = [], disk }) {
  const paths = [path, link, ...(disk?.links ?? [])].filter(Boolean);
  return [...paths.flatMap((name) => [`${node}:${name}`, `${name} on ${node}`]), ...names, disk?.name];
}

export function showMap(nodes, disks, filter) {
  const byNode = Map.groupBy(disks, (disk) => disk.node);
  const cards = nodes.map((node) => {
    const states = [node.down && "down", node.cordoned && "cordoned", node.clusters.some((member) => !member.ready) && "not ready"].filter(Boolean);
    const named = matches(filter, node.name, node.zone, node.rack, states);
    const tiles = tilesOf(node, byNode.get(node.name) ?? [])
      .filter((t) => named || matches(filter, namesOf(t), t.state, t.daemon, t.cluster, t.disk?.model, t.disk?.serial));
    return { node, tiles, named };
  }).filter(({ tiles, named }) => named || tiles.length);
  const tiles = cards.flatMap((c) => c.tiles);
  shown = new Map(tiles.map((tile) => [tile.key, tile]));
  if (!shown.has(chosen) || !(byReader || map.contains(document.activeElement))) {
    chosen = (tiles.find((tile) => tile.kind === "faulty") ?? tiles[0])?.key;
  }
  const roomy = tiles.length <= 48;
  map.classList.toggle("roomy", roomy);
  replace(map, cards.length ? cards.map((c) => card(c.node, c.tiles, roomy)) : el("p", { class: "card empty" }, filter ? "No node or disk matches." : "No node is known."));
  showDetail();
}

// The whole map is one stop for the Tab key, so that 500 disks are not 500 stops.
function choose(tile) {
  for (const [node, isChosen] of [[map.querySelector('[aria-current="true"]'), false], [tile, true]]) {
    node?.setAttribute("aria-current", isChosen);
    node?.setAttribute("tabindex", isChosen ? 0 : -1);
  }
  [chosen, byReader] = [tile.dataset.key, true];
  tile.focus();
  showDetail();
}

map.addEventListener("click", (event) => {
  const tile = event.target.closest("button");
  if (tile) {
    choose(tile);
  }
});

map.addEventListener("keydown", (event) => {
  const tiles = [...map.querySelectorAll("button")];
  const firsts = tiles.filter((tile) => !tile.previousSibling);
  const [at, group] = [tiles.indexOf(event.target), firsts.indexOf(event.target.parentNode.firstChild)];
  const moves = { ArrowRight: tiles[at + 1], ArrowLeft: tiles[at - 1], ArrowDown: firsts[group + 1], ArrowUp: firsts[group - 1], Home: tiles[0], End: tiles.at(-1) };
  if (event.key in moves && !event.altKey && !event.metaKey) {
    event.preventDefault();
    choose(moves[event.key] ?? event.target);
  }
});
