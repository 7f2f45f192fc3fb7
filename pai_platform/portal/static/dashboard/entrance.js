// Leads from Kubernetes Dashboard's addresses, such as #!/pod?namespace=default, to ours.

const WORKLOADS = ["workload", "workloads", "deployment", "daemonset", "statefulset", "replicaset", "job", "cronjob"];

const [path, query] = location.hash.replace(/^#!?\/?/, "").split("?");
const [kind, ...names] = path.split("/").filter(Boolean);
const namespace = new URLSearchParams(query).get("namespace");
const within = namespace && namespace !== "_all" ? `?${new URLSearchParams({ namespace })}` : "";
const [first, second] = names.map(encodeURIComponent);

function destination() {
  if (kind === "pod" || kind === "log") return second ? `pods/${first}/${second}` : `pods${within}`;
  if (kind === "node") return first ? `nodes/${first}` : "nodes";
  if (kind === "event") return `events${within}`;
  return WORKLOADS.includes(kind) ? `workloads${within}` : "map";
}

location.replace(destination());
