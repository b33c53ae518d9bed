// What the live pages share.
const NOT_ALLOWED = 4403;

export function listen(path, onMessage, onLost, pause = 1000) {
  const socket = new WebSocket(location.origin.replace("http", "ws") + path);
  socket.onmessage = ({ data }) => {
    pause = 1000;
    onMessage(data);
  };
  socket.onclose = ({ code }) => {
    if (code === NOT_ALLOWED) return location.reload();
    setTimeout(() => {
      onLost();
      listen(path, onMessage, onLost, Math.min(pause * 2, 30_000));
    }, pause);
  };
}

// Replaces an element's content, and keeps what the person has typed, ticked, opened and focused there.
export function replaceContent(element, html) {
  const controls = () => {
    const seen = new Map();
    return [...element.querySelectorAll("a, button, details, input:not([type=hidden]), select, textarea")].map((control) => {
      const ticks = control.matches("button, [type=checkbox]") ? control.value : "";
      const name = [control.closest("[id]").id, control.tagName, control.name, control.href, ticks].join();
      seen.set(name, (seen.get(name) ?? 0) + 1);
      return [`${name} ${seen.get(name)}`, control];
    });
  };
  const before = new Map(controls());
  const focused = document.activeElement;
  element.innerHTML = html;
  for (const [name, control] of controls()) {
    const old = before.get(name);
    if (!old) continue;
    if (control.matches("details")) control.open = old.open;
    else if (control.matches("[type=checkbox]")) control.checked = old.checked;
    else if (control.matches("input, select, textarea")) control.value = old.value;
    if (old === focused) control.focus({ preventScroll: true });
  }
}
