// Keeps the page of an operation or a change current.
import { listen, replaceContent } from "./live.js";

const main = document.querySelector("main");
const status = () => document.querySelector("#status");
let latest = Promise.resolve();
let isLeaving = false;

async function refresh() {
  const response = isLeaving ? null : await fetch(location.pathname, { redirect: "error" }).catch(() => null);
  if (!response?.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (isLeaving || page.querySelector("#status").dataset.live === status().dataset.live) return;
  // A message about what the person has just done stays long enough to be read, but later it may no longer be true.
  const messages = performance.now() < 5000 ? [...main.querySelectorAll(":scope > .notice[role]")].map((message) => message.outerHTML) : [];
  replaceContent(main, messages.join("") + page.querySelector("main").innerHTML);
}

// A fetch now would take the message that is meant for the next page.
main.addEventListener("submit", () => (isLeaving = true));
addEventListener("pageshow", () => (isLeaving = false));
listen(
  status().dataset.socket,
  (state) => (latest = latest.then(() => state === status().dataset.live || refresh())),
  () => (latest = latest.then(refresh)),
);
