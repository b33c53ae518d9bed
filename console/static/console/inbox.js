// Keeps the inbox current over a WebSocket, and says so when it cannot.
import { listen, replaceContent } from "./live.js";

const inbox = document.querySelector("#inbox");
const liveness = document.querySelector("#liveness");
const title = document.title;

function show(items) {
  replaceContent(inbox, items);
  const count = Number(inbox.firstElementChild.dataset.count);
  document.title = count ? `(${count}) ${title}` : title;
  const words = `Live: ${count || "none"} waiting for you.`;
  if (liveness.textContent !== words) liveness.textContent = words;
}

// It ticks the requests that are listed now. One that arrives later stays unticked.
inbox.addEventListener("click", ({ target }) => {
  if (target.matches("[data-tick-all]")) for (const box of target.closest("section").querySelectorAll("[name=item]")) box.checked = true;
});
listen(inbox.dataset.socket, show, () => (liveness.textContent = "Not live: this list may be out of date. Trying again…"));
