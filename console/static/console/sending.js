// A second click on a form that is being sent does nothing. A form that Back has brought back is a new one.
let sentAt = -Infinity;
addEventListener("submit", (event) => {
  if (event.defaultPrevented || event.target.method !== "post") return;
  if (event.timeStamp - sentAt < 3000) event.preventDefault();
  else sentAt = event.timeStamp;
});
addEventListener("pageshow", () => {
  sentAt = -Infinity;
  for (const id of document.getElementsByName("form_id")) id.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
});
// A form with errors came as the answer to a POST, which Back could not fetch again. So it is left as its plain address.
const leaveAsAddress = () => history.replaceState(history.state, "", location.href);
addEventListener("submit", leaveAsAddress);
addEventListener("click", ({ target }) => target.closest("a[href]") && leaveAsAddress());
