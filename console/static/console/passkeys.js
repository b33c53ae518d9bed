// Enrols a passkey, or signs a decision with one, and then sends the form as it stood at the click.
const decoded = (text) => Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (c) => c.charCodeAt(0));
const encoded = (bytes) => btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
const PARTS = ["attestationObject", "authenticatorData", "clientDataJSON", "signature"];

async function ceremony(url, fields) {
  const answer = await fetch(url, { method: "POST", body: fields, redirect: "error" });
  if (!answer.ok) throw new Error(answer.status === 409 ? await answer.text() : "Reload the page.");
  const { publicKey } = await answer.json();
  publicKey.challenge = decoded(publicKey.challenge);
  for (const named of [publicKey.user ?? [], publicKey.allowCredentials ?? [], publicKey.excludeCredentials ?? []].flat()) named.id = decoded(named.id);
  const { rawId, response } = await navigator.credentials[publicKey.user ? "create" : "get"]({ publicKey });
  const parts = PARTS.filter((name) => response[name]).map((name) => [name, encoded(response[name])]);
  return { id: encoded(rawId), rawId: encoded(rawId), type: "public-key", response: Object.fromEntries(parts) };
}

function send(fields) {
  const form = Object.assign(document.createElement("form"), { method: "post", hidden: true });
  for (const [name, value] of fields) form.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
  document.querySelector("main").append(form);
  form.requestSubmit();
}

const WHY = {
  NotAllowedError: "It was cancelled, or this device does not have the passkey, or has no PIN or biometrics for it.",
  InvalidStateError: "This device's passkey is already enrolled.",
};
let isBusy = false;

document.addEventListener("click", async (event) => {
  const button = event.target.closest("button[data-passkey]");
  if (!button) return;
  event.preventDefault();
  if (isBusy || !button.form.reportValidity()) return;
  const fields = new FormData(button.form, button);
  isBusy = true;
  try {
    fields.set("credential", JSON.stringify(await ceremony(button.dataset.passkey, fields)));
    send(fields);
  } catch (error) {
    // A live page may have replaced the form meanwhile.
    const form = document.getElementById(button.form?.id);
    for (const part of form?.querySelectorAll("[data-after-failure]") ?? []) part.hidden = false;
    const notice = form?.querySelector("[role=alert]");
    if (notice) notice.textContent = `The passkey was not used, and nothing was recorded. ${WHY[error.name] ?? error.message}`;
    isBusy = false;
  }
});
addEventListener("pageshow", () => (isBusy = false));
