// Drives the server with OpenPAI's own client, and prints what that client saw.
const { PAIV2 } = require("@microsoft/openpai-js-sdk");

async function main({ url, password, job }) {
  const connect = (username) => new PAIV2.OpenPAIClient({ rest_server_uri: url, username, password });
  const admin = connect("admin");
  await admin.user.createUser({ username: "researcher", password, admin: false });
  await admin.group.createGroup({ groupname: "lab", description: "A lab." });
  await admin.user.updateUserGroup("researcher", "lab");

  const pai = connect("researcher");
  const name = ["researcher", job.name];
  const login = await pai.authn.basicLogin();
  await pai.job.createJob(job);
  await pai.job.addTag(...name, "best");
  const seen = {
    user: login.user,
    info: await pai.api.getClusterInfo(),
    members: await admin.group.getGroupMembers("lab"),
    clusters: await pai.virtualCluster.listVirtualClusters(),
    list: await pai.job.listJobs({ username: "researcher", tagsContain: "best" }),
    waiting: await pai.job.getJob(...name),
    config: await pai.job.getJobConfig(...name),
    task: await pai.job.getTask(...name, 0, "worker", 0),
    logs: await pai.job.getTaskLogs(...name, 0, "worker", 0, 0, true),
    events: await pai.job.listEvents(...name),
    conflict: await pai.job.createJob(job).catch((error) => [error.status, error.data.code]),
  };
  await pai.job.deleteTag(...name, "best");
  await pai.job.updateJobExecutionType(...name, "STOP");
  seen.stopped = await pai.job.getJob(...name);
  await pai.token.deleteToken((await pai.token.createApplicationToken()).token);
  await pai.authn.basicLogout();
  console.log(JSON.stringify(seen));
}

main(JSON.parse(require("fs").readFileSync(0, "utf8"))).catch((error) => {
  console.error(error);
  process.exit(1);
});
