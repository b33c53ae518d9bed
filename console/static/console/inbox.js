// Keeps the inbox current over a WebSocket, and says so when it cannot.
const inbox = document.querySelector("#inbox");
const liveness = document.querySelector("#liveness");
const title = document.title;
const NOT_ALLOWED = 4403;

function listen(pause) {
  const socket = new WebSocket(location.origin.replace("http", "ws") + inbox.dataset.socket);
  socket.onmessage = ({ data }) => {
    const focused = inbox.contains(document.activeElement) && document.activeElement.href;
    inbox.innerHTML = data;
    [...inbox.querySelectorAll("a")].find((link) => link.href === focused)?.focus();
    const count = Number(inbox.firstElementChild.dataset.count);
    document.title = count ? `(${count}) ${title}` : title;
    const words = `Live: ${count || "none"} waiting for you.`;
    if (liveness.textContent !== words) liveness.textContent = words;
    pause = 1000;
  };
  socket.onclose = ({ code }) => {
    if (code === NOT_ALLOWED) return location.reload();
    liveness.textContent = "Not live: this list may be out of date. Trying again…";
    setTimeout(() => listen(Math.min(pause * 2, 30_000)), pause);
  };
}

listen(1000);
