import { el, replace } from "./dom.js";
import { record } from "./activity.js";
import { showMap } from "./map.js";
import { showClusters } from "./overview.js";
import { showBuckets, showHolders, showVolumes } from "./tables.js";

// Seconds between reads. Volumes cost most, since they need every pod.
const intervals = { status: 2, nodes: 5, disks: 5, buckets: 15, volumes: 15 };
const data = {};
const failures = {};
const filter = document.getElementById("filter");

function show(route) {
  const text = filter.value.trim().toLowerCase();
  if (route === "status") {
    showClusters(data.status);
    showHolders(data.status, text);
  } else if (route === "volumes") {
    showVolumes(data.volumes, text);
  } else if (route === "buckets") {
    showBuckets(data.buckets, text);
  } else if (data.nodes) {
    showMap(data.nodes, data.disks ?? [], text);
  }
}

function showFailures() {
  const lines = [];
  for (const message of new Set(Object.values(failures))) {
    const routes = Object.keys(intervals).filter((route) => failures[route] === message);
    lines.push(el("p", {}, el("strong", {}, `Not up to date (${routes.join(", ")}): `), message));
  }
  replace(document.getElementById("failure"), lines);
}

async function read(route) {
  const response = await fetch(`api/v1/${route}`).catch(() => {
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
offerTheme();
