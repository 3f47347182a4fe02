import { el, replace } from "./dom.js";
import { record } from "./activity.js";
import { showMap } from "./map.js";
import { showClusters } from "./overview.js";
import { showBackups, showBuckets, showHolders, showRetained, showSites, showVolumes } from "./tables.js";

// Seconds between reads. Volumes cost most, since they need every pod.
const intervals = { status: 2, nodes: 5, disks: 5, buckets: 15, volumes: 15 };
// Seconds for which a status counts as current without a newer one, and after which a read is given up.
const [statusLasts, patience] = [10, 35];
const data = {};
const readAt = {};
const failures = {};
const filter = document.getElementById("filter");

const secondsSince = (route) => (Date.now() - readAt[route]) / 1000;
const isOverdue = () => secondsSince("status") > statusLasts;

// currentStatus is the last status as it stands now: older, and no longer vouched for if no other has come.
function currentStatus() {
  const outdated = "status" in failures || isOverdue();
  const aged = (cluster) => ({ ...cluster, ageSeconds: cluster.ageSeconds + secondsSince("status") });
  return { ...data.status, clusters: data.status.clusters.map((cluster) => (outdated ? unmeasured(aged(cluster)) : aged(cluster))) };
}

// unmeasured does what the server does to a cluster that the operator has stopped measuring.
function unmeasured(cluster) {
  const holders = (list) => list.map((h) => ({ ...h, stale: true, afterNodeLoss: undefined, protection: h.missingCopies ? h.protection : undefined }));
  return {
    ...cluster, stale: true, verdict: cluster.ready ? "Unknown" : "NotReady", health: "Unknown", activity: undefined, daemons: undefined,
    nodes: cluster.nodes.map((node) => ({ ...node, stale: true })),
    pools: holders(cluster.pools), filesystems: holders(cluster.filesystems), objectStores: holders(cluster.objectStores),
  };
}

function show(route) {
  const text = filter.value.trim().toLowerCase();
  if (route === "status") {
    const status = currentStatus();
    showClusters(status);
    showHolders(status, text);
    showRetained(status, text);
    showBackups(status.backups?.policies ?? [], text);
    showSites(status.sites ?? { peers: [], mirrors: [], replicatedStores: [] }, text);
    document.getElementById("nodes").classList.toggle("outdated", "nodes" in failures || status.clusters.some((cluster) => cluster.stale));
    if (data.buckets) {
      show("buckets");
    }
  } else if (route === "volumes") {
    showVolumes(data.volumes, text);
  } else if (route === "buckets") {
    const stores = data.status ? currentStatus().clusters.flatMap((cluster) => cluster.objectStores) : [];
    const isStale = (bucket) => "buckets" in failures || stores.some((store) => store.name === bucket.store && store.stale);
    showBuckets(data.buckets.map((bucket) => ({ ...bucket, stale: isStale(bucket) })), text);
  } else if (data.nodes) {
    showMap(data.nodes, data.disks ?? [], text);
  }
}

// One outage fails each route at another moment and in other words, so the banner gives the first cause alone.
function showFailures() {
  const causes = { ...(isOverdue() && { status: "keelson ui or Kubernetes is not answering." }), ...failures };
  const routes = Object.keys(intervals).filter((route) => route in causes);
  const banner = routes.length > 0 && el("p", {}, el("strong", {}, `Not up to date (${routes.join(", ")}): `), causes[routes[0]]);
  replace(document.getElementById("failure"), banner);
}

async function read(route) {
  const response = await fetch(`api/v1/${route}`, { signal: AbortSignal.timeout(patience * 1000) }).catch(() => {
    throw new Error("keelson ui does not answer. Is it still running?");
  });
  const body = await response.json();
  if (!response.ok) {
    throw new Error(body.error);
  }
  return body;
}

const next = (event) => new Promise((resolve) => document.addEventListener(event, resolve, { once: true }));

async function follow(route) {
  for (;;) {
    try {
      data[route] = await read(route);
      readAt[route] = Date.now();
      delete failures[route];
      if (route === "status") {
        record(data.status);
      }
      show(route);
    } catch (error) {
      failures[route] = error.message;
    }
    showFailures();
    await new Promise((resolve) => setTimeout(resolve, intervals[route] * 1000));
    if (document.hidden) {
      await next("visibilitychange");
    }
  }
}

function offerTheme() {
  const button = document.getElementById("theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (localStorage.theme ? localStorage.theme === "dark" : system.matches);
  const apply = () => {
    document.documentElement.style.colorScheme = localStorage.theme ?? "";
    button.setAttribute("aria-pressed", isDark());
  };
  button.addEventListener("click", () => {
    // Choosing what the system has means following the system again.
    if (isDark() !== system.matches) {
      localStorage.removeItem("theme");
    } else {
      localStorage.theme = isDark() ? "light" : "dark";
    }
    apply();
  });
  system.addEventListener("change", apply);
  apply();
}

filter.addEventListener("input", () => Object.keys(data).forEach(show));
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== filter) {
    event.preventDefault();
    filter.focus();
  }
});
Object.keys(intervals).forEach(follow);
// The status ages by the page's own clock, so that a server that hangs cannot keep it Healthy.
setInterval(() => {
  if (data.status) {
    show("status");
    showFailures();
  }
}, 1000);
offerTheme();
