// An OpenID provider on loopback, over TLS. Its settings are one JSON argument.
// It asks only for a name, and the people in the settings are its accounts.
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import Provider from "oidc-provider";

const { issuer, client, people, pem } = JSON.parse(process.argv[2]);
const SIGN_IN = `<!doctype html><title>Provider</title><link rel="icon" href="data:,">
  <form><label>Account <input name="account"></label><button>Continue</button></form>`;

const provider = new Provider(issuer, {
  clients: [client],
  claims: { profile: ["preferred_username"], email: ["email", "email_verified"], groups: ["groups"] },
  // Its own pages for development load a font from the internet.
  features: { devInteractions: { enabled: false } },
  renderError: (context, error) => (context.body = error),
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...people[sub] }) }),
});

async function signIn(request, response) {
  const accountId = new URL(request.url, issuer).searchParams.get("account");
  if (!accountId) return response.setHeader("Content-Type", "text/html").end(SIGN_IN);
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

const protocol = provider.callback();
createServer({ key: readFileSync(pem), cert: readFileSync(pem) }, (request, response) =>
  (request.url.startsWith("/interaction/") ? signIn : protocol)(request, response),
).listen(new URL(issuer).port, "127.0.0.1", () => console.log("listening"));
