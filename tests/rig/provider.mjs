// Runs the npm package oidc-provider on loopback. Its own test pages take any name, and any password.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const { folder, port, keys, clients } = JSON.parse(readFileSync(0, "utf8"));
const { default: Provider } = await import(createRequire(`${folder}/`).resolve("oidc-provider"));

const provider = new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys: keys.map(({ key_ops, ...key }) => key) },
  clients,
  cookies: { keys: ["for tests only"] },
  features: { deviceFlow: { enabled: true } },
  claims: { openid: ["sub"], email: ["email", "email_verified", "groups"] },
  conformIdTokenClaims: false,
  // The name `a+b` is the user a@lab.test, in the group b.
  findAccount: (_, accountId) => {
    const [name, ...groups] = accountId.split("+");
    return { accountId, claims: () => ({ sub: accountId, email: `${name}@lab.test`, email_verified: true, groups }) };
  },
});
provider.listen(port, "127.0.0.1", () => console.log("listening"));
