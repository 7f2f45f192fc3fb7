// A certified OpenID provider, whose own pages accept any login.
// People's claims are read afresh from a file, so that a test can change them.
const fs = require("fs");

const [port, returnUrl, peopleFile] = process.argv.slice(2);

import("oidc-provider").then(({ default: Provider }) => {
  const provider = new Provider(`http://127.0.0.1:${port}`, {
    clients: [{ client_id: "pai", client_secret: "client secret", redirect_uris: [returnUrl] }],
    pkce: { required: () => true },
    claims: { profile: ["preferred_username", "groups"], email: ["email"] },
    findAccount: (_, login) => ({
      accountId: login,
      claims: () => ({ sub: login, ...JSON.parse(fs.readFileSync(peopleFile))[login] }),
    }),
  });
  provider.listen(Number(port), "127.0.0.1", () => console.log("listening"));
});
